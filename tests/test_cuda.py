"""What runs on a GPU gives what it gives on the CPU. These skip where there is none."""

import json

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from tests.clouds import ball
from theodolite import Face, Normals, Pose, Stereo, Surface

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

PHOTO = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


def steps(run):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line["step"] for line in lines if "loss" in line]


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("task", ["stereo", "surface", "normals", "pose", "face"])
def test_a_run_trains_and_resumes(cli, tmp_path, task, precision):
    flags = (
        "--preset",
        "tiny",
        "-o",
        tmp_path,
        "--device",
        "cuda",
        "--set",
        f"precision={precision}",
    )
    for count in 3, 6:
        status, _, error = cli("train", task, *flags, "--steps", count)
        assert status == 0, error
    assert steps(tmp_path) == [1, 2, 3, 4, 5, 6]


def test_stereo_agrees(motorcycle):
    left, right = (
        np.ascontiguousarray(view[::2, ::2]) for view in (motorcycle.left, motorcycle.right)
    )
    cpu, gpu = (Stereo(device=name).predict(left, right).disparity for name in ("cpu", "cuda"))
    assert np.nanmedian(np.abs(cpu - gpu)) < 0.02


def test_the_fit_finds_a_ball():
    mesh = Surface(method="fit", device="cuda", settings={"resolution": 32, "steps": 400}).predict(
        ball()
    )
    assert np.abs(np.linalg.norm(mesh.vertices, axis=1) - 1).mean() < 0.02


def test_normals_agree(cli, tmp_path):
    assert cli("train", "normals", "--preset", "tiny", "-o", tmp_path)[0] == 0
    cpu, gpu = (Normals(weights=tmp_path, device=d).predict(PHOTO) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(cpu.normals, gpu.normals, atol=0.02)


def test_pose_agrees(cli, tmp_path):
    assert cli("train", "pose", "--preset", "tiny", "-o", tmp_path)[0] == 0
    cpu, gpu = (
        Pose(weights=tmp_path, device=d).predict(PHOTO, boxes=[10, 5, 50, 55])
        for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cpu.joints[..., :2], gpu.joints[..., :2], atol=0.5)


def test_heads_agree(tiny_run):
    points = np.array([[22, 14], [58, 14], [40, 32], [26, 50], [54, 50]])
    cpu, gpu = (Face(weights=tiny_run("face"), device=d) for d in ("cpu", "cuda"))
    heads = (face.predict(PHOTO, points=points).vertices for face in (cpu, gpu))
    np.testing.assert_allclose(*heads, atol=0.1)
    logits = (face.model.detector._run(PHOTO[:56, :70])[0] for face in (cpu, gpu))
    np.testing.assert_allclose(*logits, atol=0.02)


def test_the_surface_network_agrees(tiny_run):
    cpu, gpu = (
        Surface(method="network", weights=tiny_run("surface"), device=d).predict(ball()).vertices
        for d in ("cpu", "cuda")
    )
    assert KDTree(cpu).query(gpu)[0].mean() < 0.01


@pytest.mark.parametrize("name", ["dsine", "openpose", "iresnet", "detr"])
def test_a_published_network_agrees(name):
    from theodolite.tasks.face.mica.iresnet import IResNet
    from theodolite.tasks.normals import Dsine, DsineConfig
    from theodolite.tasks.pose import OpenPose
    from theodolite.tasks.pose.top_down.detr import Detr

    images, lens = (
        torch.rand(1, 3, 128, 128),
        torch.tensor([[[99.0, 0, 64], [0, 99, 64], [0, 0, 1]]]),
    )
    network, inputs = {
        "dsine": lambda: (Dsine(DsineConfig(encoder=0)), (images, lens)),
        "openpose": lambda: (OpenPose(), (255 * images,)),
        "iresnet": lambda: (IResNet((1, 1, 1, 1)), (images[..., :112, :112],)),
        "detr": lambda: (Detr(), (images,)),
    }[name]()
    with torch.no_grad():
        cpu = network.eval()(*inputs)[-1]
        gpu = network.cuda()(*(tensor.cuda() for tensor in inputs))[-1].cpu()
    assert (cpu - gpu).abs().mean() < 0.02 * cpu.abs().mean()
