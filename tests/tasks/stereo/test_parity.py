"""Our CRD-Fusion against the outputs of the original program, on stand-in weights."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from theodolite import Stereo
from theodolite.tasks.stereo.adaptation import batch_of_one
from theodolite.tasks.stereo.config import published_kitti
from theodolite.tasks.stereo.crd_fusion import raw_disparity as raw
from theodolite.tasks.stereo.crd_fusion.checkpoint import FILES
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig, LossConfig
from theodolite.tasks.stereo.crd_fusion.filters import box, published_warp
from theodolite.tasks.stereo.crd_fusion.loss import self_supervised_loss, supervised_loss
from theodolite.tasks.stereo.loading import load_network
from theodolite.tasks.stereo.metrics import disparity_errors

VARIANTS = ["crd_fusion", "crd_fusion_direct", "baseline"]


@pytest.fixture(scope="module")
def vectors(reference):
    return {
        name: np.load(reference / f"parity/stereo/{name}.npz") for name in [*VARIANTS, "inputs"]
    }


@pytest.fixture(scope="module")
def checkpoints(reference, tmp_path_factory):
    """A folder for each variant, as the published trainer writes them."""
    stand_in_weights = runpy.run_path(reference / "parity/weights.py")["stand_in_weights"]
    folders = {name: tmp_path_factory.mktemp(name) for name in VARIANTS}
    for name, folder in folders.items():
        weights = stand_in_weights(reference / f"parity/stereo/{name}.keys.json")
        for stem in FILES:
            own = {k.partition(".")[2]: v for k, v in weights.items() if k.startswith(f"{stem}.")}
            torch.save({k: torch.from_numpy(v) for k, v in own.items()}, folder / f"{stem}.pth")
    return folders


def ready(checkpoint, given, **settings):
    network = load_network(checkpoint, {"max_disp": 32, **settings}).eval()
    views = given["left"] / 255, given["right"] / 255
    arrays = raw.network_inputs(*views, given["raw"], given["conf_full"], network.config)
    return network, batch_of_one(arrays, network)


def close(ours, theirs, tolerance):
    assert_allclose(torch.as_tensor(ours).detach().squeeze().numpy(), theirs, 0, tolerance)


def with_total(terms):
    return torch.stack(
        [*(terms[n] for n in ("raw", "photo", "smooth", "occ")), sum(terms.values())]
    )


def test_confidence_and_its_terms(vectors):
    given = vectors["inputs"]
    left, right = (torch.tensor(given[s]).permute(2, 0, 1)[None] / 255 for s in ("left", "right"))
    disparity = torch.tensor(given["raw"])[None, None]
    warped = published_warp(right, disparity)

    close(warped, given["warped_right"], 1e-4)
    close(raw.zsad(left - warped, full=True), given["zsad"], 1e-4)
    close((disparity - box(disparity, 5)).abs(), given["deviation"], 1e-4)
    assert_allclose(raw.gradient_size(255 * left)[0, 0], given["gradient"], 1e-4, 1e-4)
    for name, full in ("conf_full", True), ("conf_five", False):
        ours = raw.raw_confidence(given["left"], given["right"], given["raw"], full_zsad=full)
        close(ours, given[name], 1e-4)


def test_the_raw_map_is_opencvs(vectors):
    given = vectors["inputs"]
    ours = raw.raw_disparity(given["left"], given["right"], CrdFusionConfig(max_disp=32))
    assert np.mean(ours == given["raw"]) > 0.99  # OpenCV's releases may differ a little.


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_stage_of_the_network(vectors, checkpoints, variant):
    expected = vectors[variant]
    network, inputs = ready(checkpoints[variant], vectors["inputs"])
    found = {}
    network.disp_est.register_forward_hook(lambda _, __, cost: found.update(cost=cost))
    for name, dense in getattr(network.disp_refine, "processor", {}).items():
        key = name.replace("proc", "corr")
        dense.register_forward_pre_hook(lambda _, x, key=key: found.update({key: x[0][:, :9]}))

    pyramid = network(**inputs)
    found |= {f"left_feature{s}": f for s, f in network.extractor(inputs["left"]).items()}
    found |= {f"disp{s}": disparity for s, disparity in pyramid.disparity.items()}
    found |= {f"vis{s}": visibility for s, visibility in pyramid.visibility.items()}
    found["prelim"] = pyramid.preliminary
    unfused, _ = ready(checkpoints[variant], vectors["inputs"], fusion=False)
    found["disp0_no_fusion"] = unfused(**inputs).disparity[0]

    elsewhere = "loss", "train", "epe", "fill", "disp0_filled"
    for name in (name for name in expected if not name.startswith(elsewhere)):
        close(found[name], expected[name], 1e-3 if name[:4] in ("disp", "corr", "prel") else 1e-4)


@pytest.mark.parametrize(
    ("variant", "name", "config"),
    [
        ("crd_fusion", "loss_default", LossConfig()),
        ("crd_fusion", "loss_kitti", published_kitti().loss),
        ("crd_fusion", "loss_no_conf", LossConfig(loss_conf=False)),
        ("crd_fusion", "loss_no_occ", LossConfig(occ_detection=False)),
        ("crd_fusion", "loss_occ_epoch", LossConfig(occ_epoch=0)),
        ("crd_fusion_direct", "loss_default", LossConfig()),
        ("baseline", "loss_default", LossConfig(occ_detection=False)),
    ],
)
def test_the_self_supervised_loss(vectors, checkpoints, variant, name, config):
    network, inputs = ready(checkpoints[variant], vectors["inputs"])
    late = config.occ_epoch is not None
    terms = self_supervised_loss(network(**inputs), inputs, config, disparities=32, late=late)
    close(with_total(terms), vectors[variant][name], 1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_supervised_loss(vectors, checkpoints, variant):
    network, inputs = ready(checkpoints[variant], vectors["inputs"])
    truth = torch.tensor(vectors["inputs"]["gt"])[None, None]
    close(supervised_loss(network(**inputs), truth), vectors[variant]["loss_supervised"], 1e-4)


def test_the_gradient_in_training_mode(vectors, checkpoints):
    network, inputs = ready(checkpoints["crd_fusion"], vectors["inputs"])
    terms = self_supervised_loss(network.train()(**inputs), inputs, LossConfig(), disparities=32)
    loss = sum(terms.values())
    loss.backward()

    close(loss, vectors["crd_fusion"]["train_loss"], 1e-4)
    gradient = network.extractor.extractor[0][0].conv.weight.grad
    close(gradient, vectors["crd_fusion"]["train_grad_first_conv"], 2e-3)


def test_the_occlusion_fill_and_the_metrics(vectors):
    expected, truth = vectors["crd_fusion"], vectors["inputs"]["gt"]
    filled = raw.fill_occlusions(expected["disp0"], expected["vis0"], expected["fill_threshold"])
    errors = disparity_errors(expected["disp0"], np.where(truth > 0, truth, np.nan))

    close(filled, expected["disp0_filled"], 1e-3)
    close([errors["epe"], errors["bad3"]], expected["epe_bad3"], 1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_checkpoint_folder_gives_the_originals_map(vectors, checkpoints, variant):
    given, stereo = vectors["inputs"], Stereo(weights=checkpoints[variant], max_disparity=32)
    result = stereo.predict(given["left"], given["right"])

    assert np.median(np.abs(result.disparity - vectors[variant]["disp0"])) < 1e-3
    assert stereo.network.config == replace(
        CrdFusionConfig(max_disp=32),
        baseline=variant == "baseline",
        multi_step_upsample=variant != "crd_fusion_direct",
    )
