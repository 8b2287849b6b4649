"""DSINE as users meet it: its files, its data sets, its augmentations and its recipe."""

import json
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image

from theodolite import Normals, TheodoliteError
from theodolite.geometry.camera import Camera
from theodolite.io.maps.normals import encode_floats, encode_normals, normal_colours
from theodolite.io.model_file import ModelFile
from theodolite.tasks.normals import Dsine, DsineConfig, find_frames
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.tasks.normals.dsine.augment import SHAPES, augment
from theodolite.tasks.normals.dsine.checkpoint import ENCODER
from theodolite.tasks.normals.dsine.config import DsineAugmentConfig
from theodolite.training import Draw

CAMERA = Camera(fx=50, fy=52, cx=30, cy=17)
PHOTO = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)
AWAY = np.tile(np.float32([0.36, -0.48, 0.8]), (32, 64, 1))
SMALL = DsineConfig(encoder=0, width=64, feature_width=8, hidden_width=8)


def write_frame(stem, kind="png", normals=AWAY):
    stem.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(PHOTO).save(f"{stem}_img.png")
    np.save(f"{stem}_intrins.npy", CAMERA.matrix)
    box = {"min_y": 0, "max_y": 31, "min_x": 0, "max_x": 63}
    label = stem.with_name(f"{stem.name}_normal.{kind[:3]}")
    if kind == "png":
        Image.fromarray(normal_colours(normals)).save(label)
    elif kind == "png16":
        label.write_bytes(encode_normals(normals, ".png", convention="dsine", bits=16))
    elif kind == "exr":
        label.write_bytes(encode_floats(normals, ".exr"))
    else:
        label.write_bytes(pickle.dumps(box | {"normal": normals * [-1, -1, 1]}))


def test_a_published_checkpoint_gives_the_originals_map(reference, stand_in, tmp_path):
    weights = {f"module.{key}": value for key, value in stand_in("normals", "v02").items()}
    torch.save({"model": weights}, path := tmp_path / "dsine.pt")
    expected = np.load(reference / "parity/normals/v02.npz")
    result = Normals(weights=path, convention="dsine").predict(expected["image"][:50, :75])
    assert_allclose(
        result.normals, expected["output_50x75"].squeeze().transpose(1, 2, 0), atol=1e-3
    )


def test_a_checkpoint_that_lacks_a_tensor_is_refused(tmp_path):
    weights = Dsine(SMALL).state_dict()
    del weights["decoder.conv2.bias"]
    torch.save({"model": weights}, path := tmp_path / "dsine.pt")
    with pytest.raises(TheodoliteError, match=r"missing \(decoder.conv2.bias"):
        Normals(weights=path)


def test_all_six_benchmarks_are_read_and_scored_apart(cli, tiny_run, tmp_path):
    layouts = {
        "nyuv2/test/000000": "png",
        "nyuv2/train/000002": "png",
        "scannet/scene0532_00/000000": "png",
        "ibims/ibims/corridor_01": "exr",
        "sintel/alley_1/frame_0001": "exr",
        "vkitti/Scene01/000000": "png16",
        "oasis/val/100277_DT": "pkl",
    }
    for stem, kind in layouts.items():
        write_frame(tmp_path / stem, kind)
    for frame in (frames := find_frames(tmp_path)):
        assert_allclose(frame.load().normals, AWAY, atol=0.01)
        assert_allclose(frame.load().camera.matrix, CAMERA.matrix)
    weights = tiny_run("normals")
    _, output, error = cli("eval", "normals", "--data", tmp_path, "--json", "--weights", weights)
    scores = json.loads(output)
    assert (len(frames), len(scores["frames"]), len(scores["sets"]), error) == (7, 6, 6, "")
    found = Normals(weights=weights, convention="dsine").predict(PHOTO, intrinsics=CAMERA).normals
    assert scores["mean"] == pytest.approx(
        np.degrees(np.arccos((found * AWAY).sum(2))).mean(), abs=0.3
    )


def test_labels_in_another_convention_are_noticed(cli, tiny_run, tmp_path):
    write_frame(tmp_path / "a", normals=-AWAY)
    flags = "eval", "normals", "--data", tmp_path, "--weights", tiny_run("normals")
    assert "--convention opencv" in cli(*flags)[2]
    assert cli(*flags, "--convention", "opencv")[2] == ""


def test_labels_fitted_to_depth_are_those_of_the_datas_notes(reference):
    frames = find_frames(reference / "data/normals/val")
    normals = next(frame for frame in frames if frame.name == "00001").load().normals
    expected = [[0.3999, -0.0066, 0.9165], [-0.8692, 0.0276, 0.4936]]
    assert_allclose(normals[[200, 240], [320, 100]], expected, atol=2e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"random_intrinsics": True, "mirror": True, "appearance": 2, "colour": True},
        {"size": (240, 300), "crop": (200, 320), "appearance": 1},
        {"nyu_crop": True, "mirror": True},
        {"same_fov_deg": 70},
        {"yaw_deg": 10, "pitch_deg": 10, "roll_deg": 30, "fov_deg": (60, 90)},
    ],
)
def test_intrinsics_follow_every_augmentation(settings):
    """Inside a ball around the camera each normal is its own ray, whatever is done."""

    def rays(camera, size):
        points = camera.unproject(np.ones(size, np.float32))
        return points / np.linalg.norm(points, axis=2, keepdims=True)

    camera = Camera(fx=500, fy=510, cx=300, cy=250)
    view = NormalsSample(
        image=np.resize(PHOTO, (480, 640, 3)), normals=rays(camera, (480, 640)), camera=camera
    )
    for seed in range(3):
        sample = augment(view, DsineAugmentConfig(**settings), Draw(sample=(seed,), batch=(seed,)))
        known = sample.normals.any(axis=2)
        assert known.mean() > 0.1
        assert np.abs(sample.normals - rays(sample.camera, sample.size))[known].max() < 0.003
        assert 0 <= sample.image.min() <= sample.image.max() <= 1
        assert (sample.size in SHAPES) or "random_intrinsics" not in settings


def test_the_published_recipe_starts_from_an_imagenet_file(cli, tmp_path):
    for index in range(3):
        write_frame(tmp_path / f"data/{index}")
    state = Dsine(SMALL).state_dict()
    start = {k.removeprefix(ENCODER): v for k, v in state.items() if k.startswith(ENCODER)}
    torch.save(start | {"classifier.weight": torch.zeros(9, 9)}, tmp_path / "b0.pth")
    settings = {"dsine": {"encoder": 0, "width": 64, "feature_width": 8, "hidden_width": 8}}
    settings |= {"augment": {"random_intrinsics": False}, "batch": {"size": 2, "accumulate": 1}}
    (tmp_path / "small.yaml").write_text(json.dumps(settings))
    status, _, error = cli(
        *("train", "normals", "--preset", "published-kappa", "-o", tmp_path / "run", "--steps", 2),
        *(
            "--data",
            tmp_path / "data",
            "--init",
            tmp_path / "b0.pth",
            "--config",
            tmp_path / "small.yaml",
        ),
    )
    assert status == 0, error
    trained = ModelFile.read(tmp_path / "run/model.safetensors").parts["network"].weights
    assert (
        0 < (trained[f"{ENCODER}conv_stem.weight"] - start["conv_stem.weight"]).abs().max() < 1e-3
    )
    assert Normals(weights=tmp_path / "run").predict(PHOTO).expected_error_deg.shape == (32, 64)
