import importlib.metadata

import numpy as np
import pytest

from theodolite.core.errors import TheodoliteError
from theodolite.io import anny

AVERAGE = {"old": 0.2, "ancestry": np.full(3, 1 / 3), "muscle": 0.0, "weight": 0.0}


@pytest.fixture(scope="module")
def mesh():
    return anny.read_base_mesh()


def test_adults_are_of_human_height_and_men_are_taller(mesh):
    body = np.unique(mesh.quads[mesh.groups == "body"])

    woman, man = (
        np.ptp((mesh.vertices + anny.blend(anny.adult_shares(male=male, **AVERAGE)))[body, 1])
        for male in (0, 1)
    )

    assert 1.5 < woman < man - 0.08 < 1.8


def test_the_mouth_cavity_is_found_inside_the_head(mesh):
    parts = anny.body_parts(mesh)
    head, mouth = (
        mesh.vertices[mesh.quads[(parts == part) & (mesh.groups == "body")]].reshape(-1, 3)
        for part in ("head", "mouth_cavity")
    )

    assert (head.min(0) < mouth.min(0)).all()
    assert (mouth.max(0) < head.max(0)).all()


def test_a_missing_package_names_the_extra(monkeypatch):
    def missing(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "distribution", missing)

    with pytest.raises(TheodoliteError, match=r"\.\[face\]"):
        anny.read_base_mesh()
