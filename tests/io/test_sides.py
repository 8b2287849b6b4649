"""Which files of a folder are the left and the right view of one frame."""

import numpy as np
import pytest

from tests.scenes import save, texture, wall
from theodolite import TheodoliteError
from theodolite.io.footage import Footage


def found(root, names, inputs=(".",)):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    pictures = Footage.find(*(root / folder for folder in inputs)).pictures
    return {
        frame: tuple(view and view.relative_to(root).as_posix() for view in views)
        for frame, views in pictures.items()
    }


@pytest.mark.parametrize(
    ("left", "right", "frame"),
    [
        ("left_bright", "right_bright", "bright"),
        ("leftover_Left", "leftover_Right", "leftover"),
        ("left_turn_right", "right_turn_right", "turn_right"),
        ("a_leftImg8bit", "a_rightImg8bit", "a_img8bit"),
        ("L", "R", ""),
        ("ball_l", "ball_r", "ball"),
        ("L007", "R007", "007"),
        ("imgL", "imgR", "img"),
        ("7_cam0", "7_cam1", "7"),
        ("Camera-1_007", "Camera-2_007", "007"),
        ("im0", "im1", ""),
        ("view1", "view5", ""),
        ("7_image_2", "7_image_3", "7"),
        ("left/bright", "right/bright", "bright"),
        ("L/7", "R/7", "7"),
        ("left/7_L", "right/7_R", "7"),
        ("left/left_7", "right/7", "7"),
        ("cam0/data/7", "cam1/data/7", "7"),
        ("image_2/7", "image_3/7", "7"),
    ],
)
def test_marked_views_are_paired(tmp_path, left, right, frame):
    pair = f"{left}.png", f"{right}.png"
    assert found(tmp_path, pair) == {frame: pair}


@pytest.mark.parametrize(
    ("names", "pair"),
    [
        ("im0 im1 im1E im1L mask0nocc", ("im0.png", "im1.png")),
        ("image_0/7 image_1/7 image_2/7 image_3/7", ("image_2/7.png", "image_3/7.png")),
        ("cam0/7 cam1/7 cam2/7 imu0/7", ("cam0/7.png", "cam1/7.png")),
    ],
)
def test_a_data_sets_other_files_are_passed_over(tmp_path, names, pair):
    assert [*found(tmp_path, [f"{name}.png" for name in names.split()]).values()] == [pair]


@pytest.mark.parametrize("names", ["bright copyright", "image_0 image_1 image_2", "load road"])
def test_names_that_only_look_marked_hold_both_views(tmp_path, names):
    files = [f"{name}.png" for name in names.split()]
    assert [*found(tmp_path, files).values()] == [(file, None) for file in files]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("1_l 1_r 2_l", "2_l.png has no right view"),
        ("cam0_1 cam1_1 cam1_2", "cam1_2.png has no left view"),
        ("left_1 left_2", "left_1.png has no right view, nor do 1 more"),
    ],
)
def test_a_view_without_its_partner_is_named(tmp_path, names, cause):
    with pytest.raises(TheodoliteError, match=cause):
        found(tmp_path, [f"{name}.png" for name in names.split()])


def test_pictures_are_not_split_in_half_quietly(tmp_path, cli):
    save(tmp_path / "in/both.png", np.hstack(wall(5)))
    save(tmp_path / "in/one.png", texture(96, 192, 0))
    _, _, said = cli("stereo", tmp_path / "in", "-o", tmp_path / "out", "--method", "matcher")
    note, *_, warning = said.splitlines()
    assert "side by side" in note
    assert warning.startswith("warning: one:")
    assert "split in half" in warning
