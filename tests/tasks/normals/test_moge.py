"""MoGe-2's ONNX files, on stand-ins with the inputs and outputs that its authors document."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from theodolite import Normals, TheodoliteError
from theodolite.io import hub

# The normal is (red, tokens / 3600, -1), normalised. The mask is 1 - blue.
BODY = """{
    last = Transpose <perm = [0, 2, 3, 1]> (image)
    axis = Constant <value = int64[1] {3}> ()
    red, green, blue = Split <axis = 3> (last)
    zero = Sub(green, green)
    one = Exp(zero)
    back = Neg(one)
    count = Cast <to = 1> (num_tokens)
    most = Constant <value = float {3600}> ()
    share = Div(count, most)
    down = Add(zero, share)
    points = Concat <axis = 3> (red, down, back)
    normal = LpNormalization <axis = 3> (points)
    solid = Sub(one, blue)
    mask = Squeeze(solid, axis)
    metric_scale = Identity(most)
}"""
OUTPUTS = (
    "(float[n, h, w, 3] points, float[n, h, w, 3] normal, float[n, h, w] mask, float metric_scale)"
)
PHOTO = np.full((40, 60, 3), (51, 9, 0), np.uint8)
PHOTO[:10] = 0, 0, 255


def stand_in(path, *, fixed=False, outputs=OUTPUTS):
    inputs, body = "float[n, 3, h, w] image, int64 num_tokens", BODY
    if fixed:
        inputs = "float[1, 3, 80, 80] image"
        body = "{ num_tokens = Constant <value = int64 {1800}> ()" + BODY[1:]
    header = '<ir_version: 8, opset_import: ["": 14]>'
    onnx.save(onnx.parser.parse_model(f"{header} moge ({inputs}) => {outputs} {body}"), path)
    return path


@pytest.mark.parametrize(
    ("fixed", "options", "tokens"),
    [
        (False, {}, 1800),
        (False, {"detail": "high"}, 3600),
        (False, {"settings": {"tokens": 900}}, 900),
        (True, {}, 1800),
    ],
)
def test_its_normals_keep_their_axes_and_its_mask_is_used(tmp_path, fixed, options, tokens):
    result = Normals(weights=stand_in(tmp_path / "m.onnx", fixed=fixed), **options).predict(PHOTO)
    expected = np.array([0.2, tokens / 3600, -1])
    assert_allclose(result.normals[25, 30], expected / np.linalg.norm(expected), atol=1e-5)
    assert_array_equal(result.mask, PHOTO[..., 2] == 0)
    assert not result.normals[:10].any()


def test_a_repositorys_name_is_enough(cli, tmp_path, monkeypatch):
    asked, file = [], stand_in(tmp_path / "blob")
    monkeypatch.setattr(hub, "download", lambda *address, **_: asked.append(address) or file)
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    weights = "hf://Ruicheng/moge-2-vits-normal-onnx"
    assert cli("normals", tmp_path / "a.png", "-o", tmp_path / "out", "--weights", weights)[0] == 0
    assert asked == [("Ruicheng/moge-2-vits-normal-onnx", "model.onnx", None)]


def test_a_model_without_normals_is_described(tmp_path):
    outputs = "(float[n, h, w, 3] points, float[n, h, w] mask)"
    with pytest.raises(TheodoliteError, match=r"gives points .* with 'normal' in its name"):
        Normals(weights=stand_in(tmp_path / "m.onnx", outputs=outputs))


def test_a_fixed_export_refuses_another_level_of_detail(tmp_path):
    with pytest.raises(TheodoliteError, match="fixed number of tokens"):
        Normals(weights=stand_in(tmp_path / "m.onnx", fixed=True), detail="low")


def test_a_truncated_file_is_named(tmp_path):
    path = stand_in(tmp_path / "m.onnx")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(TheodoliteError, match=r"m\.onnx cannot be read"):
        Normals(weights=path)
