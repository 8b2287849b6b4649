"""The default network, its training, and the shipped weights."""

import shutil

import cv2
import numpy as np
import pytest
import torch

from tests.files import losses
from theodolite import Normals
from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import unit
from theodolite.networks.dinov2 import Dinov2
from theodolite.tasks.normals import evaluate
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.tasks.normals.ray_head.augment import random_crop
from theodolite.tasks.normals.ray_head.loss import ray_head_loss
from theodolite.tasks.normals.ray_head.runner import resize_photo
from theodolite.tasks.normals.ray_head.upsampling import guided_upsample


def test_tiny_learns(tiny_run):
    found = losses(tiny_run("normals"))
    assert np.mean(found[-10:]) < 0.95 * np.mean(found[:10])


def test_a_frozen_backbone_is_not_run_again(cli, tiny_run, tmp_path, monkeypatch):
    tiny_run("normals")
    runs, forward = [], Dinov2.forward
    monkeypatch.setattr(Dinov2, "forward", lambda *a, **k: runs.append(1) or forward(*a, **k))
    assert cli("train", "normals", "--preset", "tiny", "-o", tmp_path, "--steps", 8)[0] == 0
    assert len(runs) == 2  # The one view that is validated on, and its preview.


def test_enlarging_puts_an_edge_where_the_photo_has_it():
    left = np.tile(np.arange(160) < 83, (80, 1))[..., None]
    photo = np.where(left, (220, 200, 60), (30, 40, 90)).astype(np.uint8)
    truth = np.where(left, (0.6, 0, 0.8), (-0.6, 0, 0.8)).astype(np.float32)
    small, coarse = (resize_photo(picture, (10, 20)) for picture in (photo, truth))
    camera = Camera(fx=300, fy=300, cx=80, cy=40)
    found, _ = guided_upsample(coarse, np.zeros((10, 20), np.float32), small, photo, camera)
    assert np.abs(found - truth).mean() < 0.3 * np.abs(cv2.resize(coarse, (160, 80)) - truth).mean()


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_keeps_labels_and_camera_in_step(seed):
    camera = Camera(fx=300, fy=310, cx=190, cy=160)
    rays = unit(camera.unproject(np.ones((336, 448), np.float32)).reshape(-1, 3)).reshape(
        336, 448, 3
    )
    view = NormalsSample(image=np.zeros(rays.shape, np.uint8), normals=rays, camera=camera)
    part = random_crop(view, (84, 56), np.random.default_rng(seed))
    own = part.camera.unproject(np.ones((84, 56)))
    assert np.abs(own / np.linalg.norm(own, axis=2, keepdims=True) - part.normals).max() < 0.004


def test_a_sensors_rounded_crease_does_not_pull_the_prediction_round():
    x = torch.linspace(-1, 1, 32).expand(1, 32, 32)
    sharp, rounded = (
        torch.nn.functional.normalize(torch.stack([side, 0 * x, 1 + 0 * x], 1))
        for side in (x.sign(), (2.5 * x).clamp(-1, 1))
    )
    prediction = torch.cat([sharp, torch.ones(1, 1, 32, 32)], 1)
    measured, exact = (
        ray_head_loss(prediction, rounded, torch.tensor([m]), 0 * x) for m in (True, False)
    )
    assert measured["angle"] < 0.5 * exact["angle"]
    assert measured["steps"] == 0 < exact["steps"]


def test_the_shipped_weights_reach_their_figure(reference, tmp_path):
    val = reference / "data/normals/val"
    shutil.copy(val / "intrinsics.txt", tmp_path)
    for photo in sorted(val.glob("*_img.jpg"))[::11]:
        for path in val.glob(photo.name.replace("img.jpg", "*")):
            shutil.copy(path, tmp_path)
    assert evaluate(Normals(), tmp_path).pooled["mean"] < 20
