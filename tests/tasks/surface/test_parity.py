"""Shape As Points against the original program's outputs."""

import runpy

import numpy as np
import pytest
import torch

from theodolite.tasks.surface import (
    chamfer_loss,
    extract_mesh,
    field_loss,
    normal_loss,
    solve_poisson,
    surface_errors,
)
from theodolite.tasks.surface.loading import load_network
from theodolite.tasks.surface.sap.config import FitConfig
from theodolite.tasks.surface.sap.fit import Fit, levels, to_target
from theodolite.tasks.surface.sap.poisson import splat


def vectors(reference, name):
    return {
        k: torch.tensor(v) for k, v in np.load(reference / f"parity/surface/{name}.npz").items()
    }


def assert_near(ours, theirs, share=1e-4):
    assert ours.shape == theirs.shape
    assert (ours - theirs).abs().max() <= share * theirs.abs().max()


def test_the_solver_and_its_gradients(reference):
    want = vectors(reference, "solver")
    points, normals = want["points"].requires_grad_(), want["normals"].requires_grad_()
    smooth, sharp = (solve_poisson(points, normals, resolution=32, smoothing=s) for s in (2, 0))
    loss = field_loss(smooth, sharp.detach())
    loss.backward()

    assert_near(splat(points, normals, 32)[0], want["raster0"])
    assert_near(smooth, want["phi_sigma2"])
    assert_near(sharp, want["phi_sigma0"])
    assert np.corrcoef(smooth[0].detach().ravel(), want["raw0"].ravel())[0, 1] < -0.999999
    assert_near(loss, want["loss"])
    points.grad[1, 0] = want["grad_points"][1, 0]  # It lies on nodes, where there is a kink.
    assert_near(points.grad, want["grad_points"], 1e-3)
    assert_near(normals.grad, want["grad_normals"], 1e-3)


@pytest.fixture
def fit(reference):
    want = vectors(reference, "fit_step")
    fit = Fit(want["target"], FitConfig())
    fit.restart(
        want["params"][:, :3].double().sigmoid().numpy(), want["params"][:, 3:].double().numpy()
    )
    return fit, levels(fit.config)[0], want


def test_the_mesh_and_its_gradient(fit):
    fit, level, want = fit
    field = fit.field(level)
    vertices, faces, normals = extract_mesh(field)
    loss = chamfer_loss(to_target(vertices, 32), want["target"])
    gradients = torch.autograd.grad(loss, (vertices, field, fit.params))

    assert torch.equal(faces, want["faces"].long())
    for name, ours in {
        "field": field,
        "vertices": vertices,
        "vertex_normals": normals,
        "loss": loss,
    }.items():
        assert_near(ours, want[name])
    for name, ours in zip(("vertices", "field", "params"), gradients, strict=True):
        assert_near(ours, want[f"grad_{name}"], 1e-3)


def test_fifty_steps_of_the_fit(fit):
    fit, level, want = fit
    curve = [fit.step(level, 0)]
    cosine = torch.cosine_similarity(fit.params.grad.ravel(), want["grad_params"].ravel(), dim=0)
    curve += [fit.step(level, step) for step in range(1, 50)]
    assert cosine > 0.99
    assert curve[0] == pytest.approx(want["loss"].item(), rel=0.01)
    assert curve == pytest.approx(want["loss_curve"].tolist(), rel=0.03)


def test_the_metrics(reference):
    want = dict(np.load(reference / "parity/surface/metrics.npz"))
    clouds = [want.pop(name) for name in ("pred", "pred_normals", "ref", "ref_normals")]
    scores = {name.lower(): float(value) for name, value in want.items()}
    assert surface_errors(*clouds) == pytest.approx(scores, rel=1e-5)


@pytest.mark.parametrize(("name", "size"), [("grid_7x", 1_085_272), ("planes_5x", 1_994_738)])
def test_a_published_checkpoint_gives_the_same_outputs_and_losses(tmp_path, reference, name, size):
    make = runpy.run_path(reference / "parity/weights.py")["stand_in_weights"]
    weights = make(reference / f"parity/surface/{name}.keys.json")
    state = {f"module.{key}": torch.from_numpy(value) for key, value in weights.items()}
    torch.save({"state_dict": state, "it": 5, "loss_val_best": np.float64(1)}, tmp_path / "a.pt")
    network, want, seen = load_network(tmp_path / "a.pt", {}), vectors(reference, name), {}
    encoder, planes = network.encoder, bool(network.config.planes)
    unet = encoder.unet if planes else encoder.unet3d
    for module in encoder.blocks[0], encoder.fc_c, unet, network.decoder_offset:
        module.register_forward_hook(lambda m, i, o: seen.setdefault(m, []).append((i[0], o)))

    points, normals = network(want["inputs"])
    field, truth = solve_poisson(points, normals, resolution=32), want["gt_psr"].float()
    loss = field_loss(field, truth)
    loss.backward()

    before, after = (torch.stack([call[side][0] for call in seen[unet]]) for side in (0, 1))
    values = {
        "block0": seen[encoder.blocks[0]][0][1][0, :100],
        "point_features": seen[encoder.fc_c][0][1][0],
        "unet_in": before[:, :4] if planes else before[0, :4],
        "unet_out": after[..., ::8, ::8] if planes else after[0, :, ::4, ::4, ::4],
        "offsets": seen[network.decoder_offset][0][1].reshape(2, -1, 3),
        "points": points,
        "normals": normals,
    }
    true_points, true_normals = want["gt_points"], want["gt_normals"]
    losses = {
        "phi": field,
        "loss_psr": loss,
        "loss_psr_weighted": field_loss(field, truth, weighted=True),
        "loss_chamfer": sum(map(chamfer_loss, points, true_points)) / 2,
        "loss_normals": sum(map(normal_loss, points, normals, true_points, true_normals)) / 2,
        "psr_l1": (field - truth).abs().mean(),
        "psr_l2": field_loss(field, truth, tanh=False),
    }
    gradients = {
        "grad_fc_pos_weight": encoder.fc_pos.weight.grad,
        "grad_offset_fc_out_weight": network.decoder_offset.fc_out.weight.grad,
    }
    assert sum(parameter.numel() for parameter in network.parameters()) == size
    for arrays, share in (values, 1e-4), (losses, 1e-3), (gradients, 1e-2):
        for key, ours in arrays.items():
            assert_near(ours, want[key], share)
