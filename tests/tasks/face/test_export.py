"""The exported detector and mapper, run as a user without Theodolite would."""

import numpy as np
import pytest
from skimage import data

from tests.exports import run
from theodolite import Face
from theodolite.tasks.face import align


def test_the_exported_files_give_the_predictors_head(cli, tmp_path):
    assert cli("export", "face", "-o", tmp_path)[0] == 0
    image = np.ascontiguousarray(data.astronaut()[:224, 110:362])
    head = Face().predict(image)
    points = head.views[0].points

    found = run(tmp_path / "faces.onnx", image=image[None])
    assert np.median(found["points"][found["logits"] > 0], axis=0) == pytest.approx(points, abs=10)
    crop = align(image, points, side=168, zoom=0.85, smooth=True)
    vertices = run(tmp_path / "head.onnx", crops=crop[None])["vertices"]
    assert vertices[0] == pytest.approx(head.vertices, abs=0.01)
