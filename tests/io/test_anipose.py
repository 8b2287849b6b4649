"""The TOML calibration of Anipose, FreeMoCap and Pose2Sim."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from theodolite import TheodoliteError
from theodolite.io.calibration.anipose import read_camera_group

TEXT = """\
[cam_0]
name = "A"
size = [ 1280, 720,]
matrix = [ [ 1000.0, 0.0, 640.0,], [ 0.0, 900.0, 360.0,], [ 0.0, 0.0, 1.0,],]
distortions = [ -0.1, 0.0, 0.0, 0.0, 0.0,]
rotation = [ 0.0, 0.0, 0.0,]
translation = [ 0.0, 0.0, 0.0,]
world_position = [ 0.0, 0.0, 0.0,]

[int_cam02_img]
size = [ 1088.0, 1920.0]
matrix = [[500, 0, 544], [0, 500, 960], [0, 0, 1]]
distortions = [0, 0, 0, 0]
rotation = [0, 1.5707963267948966, 0]
translation = [-2000, 0, 3000]
fisheye = true

[metadata]
adjusted = false
error = 0.0
"""


def read(tmp_path, text):
    (path := tmp_path / "cameras.toml").write_text(text, encoding="utf-8")
    return read_camera_group(path)


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n").replace("size", "Size")]
)
def test_cameras_project_as_their_models_say(tmp_path, text):
    first, second = read(tmp_path, text).cameras

    assert (first.name, second.name) == ("A", "int_cam02_img")
    assert (first.intrinsics.size, second.intrinsics.size) == ((720, 1280), (1920, 1088))
    assert_allclose(second.position, [3000, 0, 2000])
    point = np.array([0, 1000.0, 2000])
    assert_allclose(first.pixels(point), [640, 360 + 900 * 0.5 * (1 - 0.1 * 0.25)])
    assert_allclose(second.pixels(point), [544, 960 + 500 * np.arctan(1 / 3)])
    assert_allclose(first.normalise(first.pixels(point)), [0, 0.5], atol=1e-8)
    assert_allclose(second.normalise(second.pixels(point)), [0, 1 / 3], atol=1e-8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("translation = [-2000, 0, 3000]", "", r"\[int_cam02_img\]: it has no 'translation'"),
        ("-2000, 0, 3000", "0, 0, 0", "A and int_cam02_img in the same place"),
        ("-2000, 0, 3000", "-2000, nan, 3000", "'translation' must be a list of 3 finite"),
        ("-2000, 0, 3000", "-2000,5, 0, 3000", "'translation' must be a list of 3 finite"),
        ("[0, 0, 1]]", "[544, 960, 1]]", "transposed"),
        ("[0, 0, 0, 0]", "[0, 0, 0, 0, 1]", "5 coefficients do not fit the model 'fisheye'"),
        ("fisheye = true", 'fisheye = "false"', "true or false"),
        ("error = 0.0", 'unit = "feet"', "unit 'feet'"),
        ("[cam_0]", "[cam_0", "not valid TOML.*line 1"),
        ('"A"', '"int_cam02_img"', "two cameras named int_cam02_img"),
        ("[cam_0]", "", "describes one camera"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(TheodoliteError, match=rf"cameras\.toml.*{message}"):
        read(tmp_path, TEXT.replace(old, new))
