import pickle
import shutil

import numpy as np
import pytest

from theodolite import Face
from theodolite.tasks.face.head_models.flame import LANDMARKS


@pytest.fixture(scope="session")
def original(reference):
    return dict(np.load(reference / "parity/face/mica.npz"))


@pytest.fixture(scope="session")
def flame_folder(reference, original, tmp_path_factory):
    """The toy FLAME as a download of the real one unpacks, with its landmarks and masks."""
    folder = tmp_path_factory.mktemp("FLAME2020")
    shutil.copy(reference / "parity/face/toy_flame_2020.pkl", folder / "generic_model.pkl")
    points = {"static_" * (n[0] == "l") + n: original[f"generator.{n}"] for n in LANDMARKS}
    np.save(folder / "landmark_embedding.npy", points)
    regions = {k.removeprefix("region_"): v for k, v in original.items() if k.startswith("region_")}
    (folder / "FLAME_masks.pkl").write_bytes(pickle.dumps(regions, 2))
    return folder


@pytest.fixture(scope="session")
def face():
    return Face()


@pytest.fixture(scope="session")
def portrait():
    from skimage import data

    return np.ascontiguousarray(data.astronaut()[:280, 100:360])
