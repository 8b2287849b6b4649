"""The exported networks, run as a user without Theodolite would."""

import json

import numpy as np
import pytest
from skimage import data

from tests.exports import run
from theodolite import Face
from theodolite.tasks.face import align
from theodolite.tasks.face.alignment import fit_similarity, transform, warp


def test_the_exported_files_give_the_predictors_head(cli, tmp_path):
    assert cli("export", "face", "-o", tmp_path)[0] == 0
    image = np.ascontiguousarray(data.astronaut()[:224, 110:362])
    face = Face()
    head = face.predict(image)
    points = head.views[0].points

    found = run(tmp_path / "faces.onnx", image=image[None])
    assert np.median(found["points"][found["logits"] > 0], axis=0) == pytest.approx(points, abs=10)
    crop = align(image, points, side=168, zoom=0.85, smooth=True)
    vertices = run(tmp_path / "head.onnx", crops=crop[None])["vertices"]
    prior = face.head_model.vertices(face.model.mapper(image, points))
    assert vertices[0] == pytest.approx(1000 * prior, abs=0.01)

    template = json.loads((tmp_path / "landmarks.json").read_text())["template"]
    crop_from_image = fit_similarity(points, np.array(template))
    found = run(tmp_path / "landmarks.onnx", crops=warp(image, crop_from_image, 224)[None])
    fitted = transform(crop_from_image, head.views[0].landmarks68[17:])
    assert np.abs(found["points"][0, :51] - fitted).mean() < 2
