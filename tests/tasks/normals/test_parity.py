"""Against the outputs of the original DSINE code."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from theodolite.geometry.camera import Camera
from theodolite.geometry.normals import plane_normals
from theodolite.io.calibration.intrinsics import camera_from_fov
from theodolite.tasks.normals.config import DepthConfig
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.tasks.normals.depth import normals_from_depth
from theodolite.tasks.normals.dsine.augment import perspective_rotation
from theodolite.tasks.normals.dsine.checkpoint import variant
from theodolite.tasks.normals.dsine.config import DsineConfig
from theodolite.tasks.normals.dsine.loss import sequence_loss
from theodolite.tasks.normals.dsine.network import Dsine
from theodolite.tasks.normals.metrics import ErrorPool, angular_errors

VARIANTS = {
    "v02": DsineConfig(),
    "v02_kappa": DsineConfig(architecture="v02_kappa"),
    "v00": DsineConfig(architecture="v00"),
    "v01": DsineConfig(architecture="v01", kappa=True),
    "v01_b0_bn_down2": DsineConfig(
        architecture="v01",
        encoder=0,
        width=256,
        decoder_bn=True,
        decoder_down=2,
        learned_upsampling=False,
    ),
}


def assert_same(actual, expected):
    assert_allclose(np.asarray(actual), expected, rtol=0, atol=1e-3)


def pixels(maps):
    return np.moveaxis(np.asarray(maps).reshape(maps.shape[-3:]), 0, 2)


@pytest.fixture(scope="module", params=VARIANTS)
def case(request, reference, stand_in):
    """A network on its stand-in weights, what it gave on the way, and what the original gave."""
    folder, config = reference / "parity", VARIANTS[request.param]
    weights = stand_in("normals", request.param)
    with torch.device("meta"):
        network = Dsine(config)
    network.load_state_dict(weights, assign=True)
    expected = dict(np.load(folder / "normals" / f"{request.param}.npz"))

    seen, hooks = {}, []
    layers = {f"stage{n}": f"encoder.original_model.blocks.{n}" for n in (1, 2, 4)}
    layers |= {"conv_head": "encoder.original_model.conv_head", "up2": "decoder.up2"}
    layers |= {f"{name}_raw1": f"{name}_head" for name in ("prob", "xy", "angle")}
    for name in layers.keys() & expected.keys():

        def keep(module, inputs, output, name=name):
            seen.setdefault(name, output[:, : expected[name].shape[1]].clone())

        hooks.append(network.get_submodule(layers[name]).register_forward_hook(keep))
    rounds, own = [], network.rounds
    network.rounds = lambda *inputs: rounds.extend(own(*inputs)) or rounds
    image = torch.from_numpy(expected["image"]).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        predictions = network.eval()(image, torch.from_numpy(expected["intrinsics"])[None])
    del network.rounds
    for hook in hooks:
        hook.remove()
    if rounds:
        seen["coarse"] = torch.cat([normals for normals, _ in rounds])
        seen["hidden1"], seen["output_first"] = rounds[1][1][:, :64], predictions[0]
    seen["output"] = predictions[-1]
    return SimpleNamespace(**locals())


def test_the_variant_is_told_from_the_keys(case):
    assert DsineConfig(**variant(case.weights, "")) == case.config


def test_every_map_on_the_way_is_the_originals(case):
    inputs = {"image", "intrinsics", "gt", "mask", "metrics", "output_50x75"}
    names = {name for name in case.expected if name not in inputs and "loss" not in name}

    assert names == case.seen.keys()
    for name in names:
        assert_same(case.seen[name], case.expected[name])


def test_losses_are_the_originals(case):
    labels = torch.from_numpy(case.expected["gt"] * case.expected["mask"])
    names = [name.removeprefix("loss_") for name in case.expected if name.startswith("loss_")]

    assert len(names) == (5 if case.config.has_kappa else 3)
    for name in names:
        loss = sequence_loss(case.predictions, labels, name)
        assert float(loss) == pytest.approx(case.expected[f"loss_{name}"], rel=1e-4)


def test_metrics_are_the_originals_however_they_are_pooled(case):
    labels = pixels(case.expected["gt"] * case.expected["mask"])
    errors, pool = angular_errors(pixels(case.expected["output"][:, :3]), labels), ErrorPool()

    for part in np.split(errors, [10, 2000]):
        pool.add(part)

    assert_same(list(pool.scores().values()), case.expected["metrics"])


@pytest.fixture(scope="module")
def geometry(reference):
    expected = dict(np.load(reference / "parity" / "normals" / "geometry.npz"))
    (fx, _, cx), (_, fy, cy), _ = expected["intrinsics"].tolist()
    view = NormalsSample(
        image=expected["image"] / np.float32(255),
        normals=pixels(expected["plane"] * expected["plane_mask"]),
        camera=Camera(fx=fx, fy=fy, cx=cx, cy=cy),
    )
    return view, expected


@pytest.mark.parametrize("method", ["cross", "plane"])
def test_normals_from_depth_are_the_originals(geometry, method):
    view, expected = geometry
    config = DepthConfig(method=method, window=5, min_depth=0.001, max_depth=1000)

    depth = expected["depth"]
    normals, original = normals_from_depth(depth, view.camera, config), pixels(expected[method])
    # A plane through the camera faces neither way, and rounding picks its sign.
    edge_on = np.abs((normals * view.camera.unproject(np.ones(depth.shape))).sum(axis=2)) < 1e-6
    normals[edge_on & ((normals * original).sum(axis=2) < 0)] *= -1

    mask = expected[f"{method}_mask"][0, 0]
    assert (normals.any(axis=2) == mask).all()
    # Depths in whole millimetres can also tie with the tolerance, and rounding decides again.
    under, over = (plane_normals(depth, view.camera, tolerance=0.05 + e) for e in (-1e-6, 1e-6))
    tied = (under != over).any(axis=2) & (method == "plane")
    assert tied.mean() < 0.01
    assert_same(normals[mask & ~tied], original[mask & ~tied])


def test_the_perspective_warp_is_the_originals(geometry):
    view, expected = geometry

    warped = view.warped(camera_from_fov(65, (40, 56)), perspective_rotation(10, -7, 15))

    assert_same(warped.camera.matrix, expected["warp_intrinsics"])
    assert_same(warped.image, pixels(expected["warp_image"]))
    labels = pixels(expected["warp_normal"] * expected["warp_mask"])
    assert (np.abs(warped.normals - labels).max(axis=2) > 1e-3).sum() <= 3  # Ties of the nearest.


def test_resizing_is_the_originals_but_for_its_shifted_labels(geometry):
    view, expected = geometry

    resized = view.resized((30, 44))

    assert_same(resized.camera.matrix, expected["resize_intrinsics"])
    assert_same(resized.image, pixels(expected["resize_image"]))
    # Where the original's floor(i x scale) is also the nearest pixel, the labels agree.
    rows, columns = (
        np.flatnonzero(np.arange(new) * old // new == (2 * np.arange(new) + 1) * old // (2 * new))
        for old, new in ((48, 30), (64, 44))
    )
    labels = pixels(expected["resize_normal"] * expected["resize_mask"])
    assert_same(resized.normals[rows][:, columns], labels[rows][:, columns])
