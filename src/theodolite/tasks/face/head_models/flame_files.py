"""Read FLAME's own files, of 2020 or 2023, without chumpy and without running their code."""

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
_USUAL = ("generic_model.pkl", "flame2023_open.pkl", "flame2023.pkl")
_FAILURES = LookupError, ValueError, TypeError, AttributeError


class _Inert:
    """Stands in for a chumpy or SciPy object, and only keeps its state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


def _tensor_storage(data: bytes) -> Any:
    """Stands in for PyTorch's own helper, which unpickles whatever it is given."""
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


_IN_MODELS = dict.fromkeys(
    ("chumpy.ch.Ch", "scipy.sparse.csc.csc_matrix", "scipy.sparse._csc.csc_matrix"), _Inert
)
_IN_LANDMARKS = {
    "torch.storage._load_from_bytes": _tensor_storage,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
}


def read_flame(source: str | Path) -> Flame:
    """FLAME from its `.pkl` or its folder, with the landmarks if their file is beside it."""
    path = _model_file(Path(source).expanduser())
    stored = read_pickle(path, "FLAME", admitted=_IN_MODELS)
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
        points = read_pickled_npy(file, "FLAME's landmarks", admitted=_IN_LANDMARKS)
        with reading(file, "FLAME's landmarks", *_FAILURES):
            for name in LANDMARKS:
                tensors[name] = _tensor(points[f"static_{name}" if name[0] == "l" else name])
    return Flame(tensors)


def read_regions(source: str | Path) -> dict[str, np.ndarray]:
    """The vertices of "face", "nose" and so on. Empty if their file is not beside the model."""
    if not (file := _beside(_model_file(Path(source).expanduser()), MASK_FILE)):
        return {}
    with reading(file, "FLAME's masks", *_FAILURES):
        stored = read_pickle(file, "FLAME's masks")
        return {name: np.asarray(indices, int) for name, indices in stored.items()}


def read_flame_head(source: Path) -> HeadModel:
    """FLAME's file or folder as a head model."""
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
    """The unposed part of FLAME. Without `regions`, eyeballs are what the eyes' joints move."""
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
        shares = arrays["full_lmk_bary_coords"].reshape(68, 3)
        landmarks68 = Landmarks.at(corners, len(mean), shares)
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
    if len(usual := [file for file in models if file.name.lower() in _USUAL] or models) == 1:
        return usual[0]
    found = f"several models ({', '.join(file.name for file in usual)})" if usual else "no model"
    raise TheodoliteError(f"{path} holds {found}; name FLAME's .pkl file itself.")


def _beside(model: Path, name: str) -> Path | None:
    """A file in the model's folder, or in one that a download was unpacked into there."""
    places = model.with_name(name), model.parent / Path(name).stem / name
    return next((place for place in places if place.is_file()), None)


def _dense(value: Any) -> np.ndarray:
    """An array, or the one that a chumpy object or a matrix of compressed columns holds."""
    if not isinstance(value, _Inert):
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
