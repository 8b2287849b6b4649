"""Read the files of FLAME 2020 or 2023, without chumpy and without running pickled code."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError, TheodoliteWarning, reading
from theodolite.io.foreign import read_pickle, read_pickled_npy
from theodolite.tasks.face.head_models.flame import EXPRESSIONS, JOINTS, LANDMARKS, Flame
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks, assemble

LANDMARK_FILE, MASK_FILE = "landmark_embedding.npy", "FLAME_masks.pkl"
_STANDARD_NAMES = ("generic_model.pkl", "flame2023_open.pkl", "flame2023.pkl")
_FAILURES = LookupError, ValueError, TypeError, AttributeError


class _PickledState:
    """Replaces a pickled chumpy or SciPy object, and only stores its state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


def _tensor_storage(data: bytes) -> Any:
    """Load a pickled tensor storage safely. PyTorch's own helper could run code."""
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def _rebuild_tensor(storage: Any, offset: int, size: Any, stride: Any, *_: object) -> Tensor:
    """Make a pickled tensor from its storage. A view outside the storage raises."""
    return torch.empty(0, dtype=storage.dtype).set_(storage).as_strided(size, stride, offset)


_ALLOWED_IN_MODELS = dict.fromkeys(
    ("chumpy.ch.Ch", "scipy.sparse.csc.csc_matrix", "scipy.sparse._csc.csc_matrix"), _PickledState
)
_ALLOWED_IN_LANDMARKS = {
    "torch.storage._load_from_bytes": _tensor_storage,
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
}


def read_flame(source: str | Path) -> Flame:
    """Read FLAME from its `.pkl` file or its folder, with landmarks if their file is beside it."""
    path = _model_file(Path(source).expanduser())
    stored = read_pickle(path, "FLAME", admitted=_ALLOWED_IN_MODELS)
    with reading(path, "FLAME", *_FAILURES):
        template, count = _dense(stored["v_template"]), len(_dense(stored["v_template"]))
        arrays = {
            "v_template": template.reshape(count, 3),
            "faces_tensor": _dense(stored["f"]),
            "shapedirs": _dense(stored["shapedirs"]).reshape(count, 3, -1),
            "posedirs": _dense(stored["posedirs"]).reshape(3 * count, 9 * (len(JOINTS) - 1)).T,
            "J_regressor": _dense(stored["J_regressor"]).reshape(len(JOINTS), count),
            "parents": np.r_[-1, _dense(stored["kintree_table"])[0, 1:].astype(int)],
            "lbs_weights": _dense(stored["weights"]).reshape(count, len(JOINTS)),
        }
        tensors = {name: _tensor(array) for name, array in arrays.items()}
    if file := _beside(path, LANDMARK_FILE):
        points = read_pickled_npy(file, "FLAME's landmarks", admitted=_ALLOWED_IN_LANDMARKS)
        with reading(file, "FLAME's landmarks", *_FAILURES):
            for name in LANDMARKS:
                tensors[name] = _tensor(points[f"static_{name}" if name[0] == "l" else name])
    return Flame(tensors)


def read_regions(source: str | Path) -> dict[str, np.ndarray]:
    """Read the vertex indices of FLAME's regions, such as "face". Empty if their file is absent."""
    if not (file := _beside(_model_file(Path(source).expanduser()), MASK_FILE)):
        return {}
    with reading(file, "FLAME's masks", *_FAILURES):
        stored = read_pickle(file, "FLAME's masks")
        return {name: np.asarray(indices, int) for name, indices in stored.items()}


def read_flame_head(source: Path) -> HeadModel:
    """Read FLAME's file or folder as a linear head model."""
    path = _model_file(source)
    flame, regions = read_flame(path), read_regions(path)
    with reading(path, "FLAME, with the landmarks and masks beside it", *_FAILURES):
        head = flame_head(flame, regions, name=f"FLAME ({path.name})")
    if not flame.has_landmarks:
        warnings.warn(
            f"there is no {LANDMARK_FILE} beside {path}, so the 7 landmarks are estimated from "
            "the shape and the 68 are missing.",
            TheodoliteWarning,
            stacklevel=2,
        )
    return head


def flame_head(flame: Flame, regions: Mapping[str, np.ndarray], *, name: str) -> HeadModel:
    """Convert FLAME to a linear model. Without `regions`, skinning weights give the eyeballs."""
    arrays = {key: value.numpy() for key, value in flame.state_dict().items()}
    mean, triangles = arrays["v_template"], arrays["faces_tensor"]
    basis = np.ascontiguousarray(arrays["shapedirs"].transpose(2, 0, 1))

    def mask(*names: str) -> np.ndarray | None:
        if not regions:
            return None
        chosen = np.zeros(len(mean), bool)
        chosen[np.concatenate([regions[name] for name in names])] = True
        return chosen

    landmarks68 = None
    if flame.has_landmarks:
        corners = triangles[arrays["full_lmk_faces_idx"].reshape(68)]
        barycentric = arrays["full_lmk_bary_coords"].reshape(68, 3)
        landmarks68 = Landmarks.at(corners, len(mean), barycentric)
    moved_by_eyes = arrays["lbs_weights"][:, -2:].sum(axis=1) > 0.5
    eyeballs = mask("left_eyeball", "right_eyeball") if regions else None
    return assemble(
        name=name,
        mean=mean,
        identity_basis=basis[:-EXPRESSIONS],
        expression_basis=basis[-EXPRESSIONS:],
        triangles=triangles,
        landmarks68=landmarks68,
        face_mask=mask("face"),
        eyeball_mask=moved_by_eyes if eyeballs is None else eyeballs,
        ear_mask=mask("left_ear", "right_ear"),
    )


def _model_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    models = [file for file in path.glob("[!.]*") if file.suffix.lower() == ".pkl"]
    models = sorted(file for file in models if file.name.lower() != MASK_FILE.lower())
    models = [file for file in models if file.name.lower() in _STANDARD_NAMES] or models
    if len(models) == 1:
        return models[0]
    found = f"several models ({', '.join(file.name for file in models)})" if models else "no model"
    raise TheodoliteError(f"{path} holds {found}; name FLAME's .pkl file itself.")


def _beside(model: Path, name: str) -> Path | None:
    """Find a file in the model's folder, or in a subfolder that is named after the file."""
    places = model.with_name(name), model.parent / Path(name).stem / name
    return next((place for place in places if place.is_file()), None)


def _dense(value: Any) -> np.ndarray:
    """Convert an array, a chumpy object or a sparse CSC matrix to a dense array."""
    if not isinstance(value, _PickledState):
        return np.asarray(value)
    if "x" in (state := value.state):
        return np.asarray(state["x"])
    matrix = np.zeros(state["_shape"])
    columns = np.repeat(np.arange(matrix.shape[1]), np.diff(state["indptr"]))
    np.add.at(matrix, (state["indices"], columns), state["data"])
    return matrix


def _tensor(value: Any) -> Tensor:
    array = np.asarray(value.numpy() if isinstance(value, Tensor) else value)
    return torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else int, order="C"))
