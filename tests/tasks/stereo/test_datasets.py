import json
import random

import numpy as np
import pytest

from tests.scenes import save, save_pfm, texture
from theodolite import TheodoliteError
from theodolite.tasks.stereo.config import StereoDataConfig
from theodolite.tasks.stereo.data.datasets import find_frames
from theodolite.tasks.stereo.data.sources import find_sources
from theodolite.tasks.stereo.metrics import disparity_errors

LEFT, RIGHT = texture(6, 8, seed=0), texture(6, 8, seed=1)
TRUTH = np.arange(48, dtype=np.float32).reshape(6, 8) / 4
MASK = np.uint8([[255] * 4 + [128] * 3 + [0]] * 6)


def views(left, right):
    save(left, LEFT), save(right, RIGHT)


def assert_read(frame):
    pair = frame.load()
    np.testing.assert_array_equal([pair.left, pair.right], [LEFT, RIGHT])
    np.testing.assert_array_equal(pair.truth, np.where(TRUTH > 0, TRUTH, np.nan))
    return pair


@pytest.mark.parametrize(
    "folders",
    [
        ("image_2", "image_3", "disp_occ_0", "disp_noc_0"),
        ("colored_0", "colored_1", "disp_occ", "disp_noc"),
        ("image_0", "image_1", "disp_occ", "disp_noc"),
    ],
)
def test_kitti_with_the_published_split(tmp_path, folders):
    left, right, everywhere, unoccluded = (tmp_path / "training" / name for name in folders)
    names = [f"{number:06}_10" for number in range(10)]
    for name in names:
        views(left / f"{name}.png", right / f"{name}.png")
        views(left / f"{name[:-1]}1.png", right / f"{name[:-1]}1.png")
        save(everywhere / f"{name}.png", np.uint16(TRUTH * 256))
        save(unoccluded / f"{name}.png", np.uint16(TRUTH * 256 * (MASK == 255)))
    views(*(tmp_path / "testing" / side / "000000_10.png" for side in folders[:2]))
    random.Random(75).shuffle(names)

    unlabelled, *frames = find_frames(tmp_path)

    assert (unlabelled.split, unlabelled.truth, len(frames)) == ("unused", None, 10)
    assert {frame.left.stem for frame in frames if frame.split == "val"} == set(names[8:])
    assert (assert_read(frames[0]).visible[1:] == (MASK == 255)[1:]).all()
    (tmp_path / "training/val.txt").write_text("000003_10.png\r\n\r\n")
    assert [f.name for f in find_frames(tmp_path) if f.split == "val"] == ["training/000003_10"]


def test_scene_flow_and_its_lists(tmp_path):
    paths = [
        ("driving", "15mm_focallength/scene_forwards/fast"),
        ("flyingthings3d", "TEST/A/0000"),
        ("flyingthings3d", "TRAIN/B/0001"),
        ("monkaa", "funnyworld_x2"),
    ]
    for subset, path in paths:
        folder = tmp_path / subset / "frames_finalpass" / path
        views(folder / "left/0006.png", folder / "right/0006.png")
        save_pfm(tmp_path / subset / "disparity" / path / "left/0006.pfm", -TRUTH)

    frames = find_frames(tmp_path)

    assert [frame.split for frame in frames] == ["train", "test", "train", "train"]
    for frame in frames:
        assert_read(frame)
    (tmp_path / "train.txt").write_text("monkaa funnyworld_x2 0006.png\n")
    assert [frame.split for frame in find_frames(tmp_path)] == ["unused"] * 3 + ["train"]
    (tmp_path / "test.txt").write_text("flyingthings3d TEST/A/0000 0006.png\n")
    sources = find_sources(StereoDataConfig(root=str(tmp_path)), max_unlabelled=None)
    assert [[frame.split for frame in frames] for frames in sources] == [["train"], ["test"]]


@pytest.mark.parametrize(
    ("pictures", "truth"),
    [
        ("Piano-perfect", "Piano-perfect/disp0.pfm"),
        ("MiddEval3/trainingQ/Piano", "MiddEval3GT/trainingQ/Piano/disp0GT.pfm"),
        ("two_view_training/forest", "two_view_training_gt/forest/disp0GT.pfm"),
    ],
)
def test_middlebury_2014_and_eth3d(tmp_path, pictures, truth):
    views(tmp_path / pictures / "im0.png", tmp_path / pictures / "im1.png")
    save_pfm(tmp_path / truth, np.where(TRUTH > 0, TRUTH, np.inf), scale="-0.003922")
    save((tmp_path / truth).with_name("mask0nocc.png"), MASK)

    (frame,) = find_frames(tmp_path)

    assert (assert_read(frame).visible == (MASK == 255)).all()


@pytest.mark.parametrize(
    ("names", "width", "scale"),
    [
        (("view1.png", "view5.png", "disp1.png"), 1390, 1),
        (("view1.png", "view5.png", "disp1.png"), 641, 2),
        (("view1.png", "view5.png", "disp1.png"), 463, 3),
        (("im2.png", "im6.png", "disp2.png"), 450, 4),
        (("im2.ppm", "im6.ppm", "disp2.pgm"), 434, 8),
        (("im2.png", "im6.png", "disp2.png"), 384, 16),
    ],
)
def test_older_middlebury_sets_have_their_own_scales(tmp_path, names, width, scale):
    for name in names:
        save(tmp_path / name, np.full((4, width), 48, np.uint8))
    assert (find_frames(tmp_path)[0].load().truth == 48 / scale).all()


@pytest.mark.parametrize(
    "names",
    [
        ("left/7.png", "right/7.png", "disparity/7.pfm"),
        ("Left/a_LEFT.PNG", "Right/a_right.png", "Disp/a_disp.pfm"),
        ("left07.png", "right07.png", "disp07.pfm"),
        ("scene/left.png", "scene/right.png", "scene/disparity.pfm"),
    ],
)
def test_a_users_own_files(tmp_path, names):
    views(tmp_path / names[0], tmp_path / names[1])
    save_pfm(tmp_path / names[2], TRUTH)
    (tmp_path / names[0]).with_name("._left.png").write_text("what macOS leaves")
    (frame,) = find_frames(tmp_path)
    assert_read(frame)


def test_a_truth_of_another_size_or_unknown_unit_is_named(tmp_path):
    views(tmp_path / "left.png", tmp_path / "right.png")
    save(tmp_path / "disp.png", np.ones((3, 4), np.uint16))
    with pytest.raises(TheodoliteError, match=r"disp\.png is 4 x 3, and its left view is 8 x 6"):
        find_frames(tmp_path)[0].load()
    save(tmp_path / "disp.png", MASK)
    with pytest.raises(TheodoliteError, match="8 bits, so its unit is unknown"):
        find_frames(tmp_path)[0].load()


def test_the_reference_folders(reference):
    folder = reference / "data/stereo"
    counts = [
        sum(f.truth is not None for f in find_frames(folder / n)) for n in ("", "train", "tune")
    ]
    assert counts == [20, 14, 5]


def test_metrics_by_hand():
    truth = np.float32([[10, 10, 10, 100, 10, np.nan]])
    found = np.float32([[10.5, np.nan, 12.5, 104, 15, 0]])
    assert disparity_errors(found, truth) == pytest.approx(
        {"epe": 2.5, "bad1": 60, "bad2": 60, "bad3": 40, "d1": 20}
    )
    assert disparity_errors(found, truth * np.nan) == {}


def test_a_listed_scale_may_be_quoted_but_must_be_a_number_above_zero(tmp_path):
    views(tmp_path / "a/left.png", tmp_path / "a/right.png")
    save(tmp_path / "a/d.png", np.full((6, 8), 20, np.uint8))

    def listed(scale):
        (tmp_path / "scenes.json").write_text(json.dumps({"a": {"disp": "d.png", "scale": scale}}))
        return find_frames(tmp_path)

    assert listed("8")[0].load().truth[0, 0] == 2.5
    for scale in "n/a", None, 0, np.nan:
        with pytest.raises(TheodoliteError, match=r"scenes\.json"):
            listed(scale)
