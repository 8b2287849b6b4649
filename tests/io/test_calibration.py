"""Every kind of calibration file, as its tools write it and as people edit it."""

import re

import numpy as np
import pytest
import yaml

from tests.rigs import Cameras, distance_to_plane
from theodolite import Rig, Stereo, TheodoliteError
from theodolite.io.calibration import read_rig

MIDDLEBURY = """cam0=[500.5 0 150.25; 0 500.5 100.75; 0 0 1]
cam1=[500.5 0 162.75; 0 500.5 100.75; 0 0 1]
doffs=12.5
baseline=193.5
width=320
height=200
ndisp=64
"""
KITTI = """calib_time: 09-Jan-2012 13:57:47
S_rect_00: 1.242e+03 3.75e+02
P_rect_00: 7.2e+02 0 6.1e+02 0 0 7.2e+02 1.73e+02 0 0 0 1 0
P_rect_01: 7.2e+02 0 6.1e+02 -3.6e+02 0 7.2e+02 1.73e+02 0 0 0 1 0
S_rect_02: 1.242e+03 3.75e+02
P_rect_02: 7.2e+02 0 6.1e+02 3.6e+01 0 7.2e+02 1.73e+02 0.2 0 0 1 0.002
P_rect_03: 7.2e+02 0 6.1e+02 -3.6e+02 0 7.2e+02 1.73e+02 2.2 0 0 1 0.002
"""
SAVED_AS = {
    "clean": str,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "title and empty rows": lambda text: "My camera, in the lab\n\n" + text.replace("\n", "\n\n"),
    "comments": lambda text: "# P_rect_02: old\n# baseline=1\n" + text.replace("\n", " # ok\n"),
    "spaced": lambda text: "  " + text.replace("=", " = ").replace(" ", "\t"),
    "commas": lambda text: re.sub(r"(\d) (?=[\d-])", r"\1, ", text),
    "decimal commas": lambda text: text.replace(".", ","),
}


def read(tmp_path, text, **options):
    (tmp_path / "calib.txt").write_bytes(text.encode())
    return read_rig([tmp_path / "calib.txt"], **options)


def measured(cameras, calibration):
    result = Stereo(calibration=calibration, method="matcher").predict(*cameras.wall(1.5))
    assert np.mean(result.confidence > 0.5) > 0.6
    assert result.drift < 0.3
    return distance_to_plane(result.points.positions)


@pytest.mark.parametrize("form", SAVED_AS)
def test_middlebury_is_in_millimetres_and_has_an_offset(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form](MIDDLEBURY)) == Rig(
        focal_length=500.5,
        baseline=0.1935,
        principal_point=(150.25, 100.75),
        size=(200, 320),
        disparity_offset=12.5,
    )


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(("grey", "baseline"), [(False, 0.55), (True, 0.5)])
def test_kitti_gives_the_cameras_that_took_the_pictures(tmp_path, form, grey, baseline):
    rig = read(tmp_path, SAVED_AS[form](KITTI), grey=grey)
    assert (rig.focal_length, rig.principal_point, rig.size) == (720, (610, 173), (375, 1242))
    assert rig.baseline == pytest.approx(baseline)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MIDDLEBURY[:100], "no baseline"),
        (MIDDLEBURY + "baseline=100\n", "baseline twice"),
        (MIDDLEBURY.replace("193.5", "0"), "baseline must be positive"),
        (MIDDLEBURY.replace(" 0 0 1]", "]"), "cam0 should be 9 numbers"),
        (KITTI[:-20], "p_rect_03 should be 12 numbers"),
        ("shopping: milk", "no calibration"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, text, cause):
    with pytest.raises(TheodoliteError, match=f"calib.txt: .*{cause}"):
        read(tmp_path, text)


@pytest.mark.parametrize("suffix", ["yaml", "yml", "xml", "json"])
def test_opencv_files_rectify_and_give_metres(tmp_path, suffix):
    path = Cameras().save_opencv(tmp_path / f"rig.{suffix}")
    assert measured(Cameras(), path) == pytest.approx(1.5, rel=0.01)


def test_the_two_files_of_opencvs_sample_are_needed_together(tmp_path):
    inner = Cameras().save_opencv(tmp_path / "intrinsics.yml", ("M1", "D1", "M2", "D2"))
    outer = Cameras().save_opencv(tmp_path / "extrinsics.yml", ("R", "T"))
    assert measured(Cameras(), [outer, inner]) == pytest.approx(1.5, rel=0.01)
    with pytest.raises(TheodoliteError, match=r"no R\..*give both"):
        Stereo(calibration=inner, method="matcher")


def test_ros_files_are_read_in_either_order_or_from_one_name(tmp_path):
    left, right = Cameras().save_ros(tmp_path)
    for given in ([left, right], [right, left], left):
        assert measured(Cameras(), given) == pytest.approx(1.5, rel=0.01)
    right.unlink()
    with pytest.raises(TheodoliteError, match="give the left and the right"):
        read_rig([left])


def test_ros_messages_are_read_as_topic_echo_prints_them(tmp_path):
    paths = Cameras().save_ros(tmp_path)
    for path in paths:
        info = yaml.safe_load(path.read_text())
        message = {"height": 240, "width": 320, "distortion_model": "plumb_bob"}
        names = (
            "camera_matrix",
            "distortion_coefficients",
            "rectification_matrix",
            "projection_matrix",
        )
        message |= {key: info[name]["data"] for key, name in zip("kdrp", names, strict=True)}
        path.write_text(yaml.safe_dump(message) + "---\n")
    assert measured(Cameras(), paths) == pytest.approx(1.5, rel=0.01)


def test_a_fisheye_works_once_the_file_says_that_it_is_one(tmp_path):
    bend = np.array([[0.03, -0.01, 0.002, 0]])
    cameras, path = Cameras(D1=bend, D2=-bend, fisheye=True), tmp_path / "rig.yaml"
    with pytest.raises(TheodoliteError, match="may be a fisheye's"):
        read_rig([cameras.save_opencv(path)])
    cameras.save_opencv(path, distortion_model="fisheye")
    assert measured(cameras, path) == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"distortion_model": "double_sphere"}, "'double_sphere' is not supported"),
        ({"theodolite_format": 2}, "newer than this release"),
        ({"T": np.array([[0.1], [0], [0]])}, "swapped"),
        ({"M1": np.eye(2)}, "M1 is not a matrix of the right size"),
        ({"image_width": 1280, "image_height": 720}, "1280 x 720.*320 x 240.*aspect ratio"),
    ],
)
def test_a_rig_that_cannot_serve_is_refused_by_name(tmp_path, more, cause):
    with pytest.raises(TheodoliteError, match=cause):
        measured(Cameras(), Cameras().save_opencv(tmp_path / "rig.yaml", **more))


def test_a_rig_for_a_larger_picture_is_scaled(tmp_path):
    doubled = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    large = Cameras(M1=doubled @ Cameras().M1, M2=doubled @ Cameras().M2)
    path = large.save_opencv(tmp_path / "rig.yaml", image_width=640, image_height=480)
    assert measured(Cameras(), path) == pytest.approx(1.5, rel=0.01)
    with pytest.raises(TheodoliteError, match="another resolution"):
        measured(Cameras(), large.save_opencv(path))
