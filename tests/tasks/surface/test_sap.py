"""The solver, the fit and the network's training, with no reference data."""

import json
import os

import numpy as np
import pytest
import torch
import trimesh

from tests.clouds import ball
from theodolite import Surface, TheodoliteError
from theodolite.geometry.mesh import lengths
from theodolite.io.points import read_cloud
from theodolite.tasks.surface import (
    PRESETS,
    ShapeAsPoints,
    SurfaceRecipe,
    evaluate,
    find_shapes,
    solve_poisson,
)
from theodolite.tasks.surface.data.datasets import corrupt
from theodolite.tasks.surface.sap.config import FitConfig
from theodolite.tasks.surface.sap.fit import levels
from theodolite.training import Draw, ModelFile, Progress, override


def test_the_solvers_gradient_agrees_with_finite_differences():
    normals = torch.tensor(ball(24)).view(2, 12, 3)
    inputs = (0.5 + 0.3 * normals).requires_grad_(), normals.requires_grad_()
    assert torch.autograd.gradcheck(lambda *a: solve_poisson(*a, resolution=6), inputs)


def test_the_field_is_negative_inside_and_a_half_outside():
    normals = torch.tensor(ball(20_000), dtype=torch.float32)[None]
    field = solve_poisson(0.5 + 0.25 * normals, normals, resolution=32)[0]
    assert field[0, 0, 0] == pytest.approx(0.5)
    assert field[16, 16, 16] < -0.4
    assert field[16, 16, 23] < 0 < field[16, 16, 25]


def test_the_schedule_is_the_published_one():
    schedule = [tuple(vars(level).values()) for level in levels(FitConfig(resolution=256))]
    published = [
        (32, 1000, 2, 2e-3),
        (64, 1000, 2, 1.4e-3),
        (128, 1000, 2, 9.8e-4),
        (256, 200, 3, 6.86e-4),
    ]
    assert schedule == [pytest.approx(level) for level in published]


def test_the_old_names_of_the_learning_rates_still_work():
    assert override(FitConfig(), {"rate": 0.5, "least_rate": 0.25}) == FitConfig(
        lr=0.5, min_lr=0.25
    )


def test_the_fit_finds_an_ellipsoid_and_its_snapshots_agree(tmp_path):
    axes, centre = np.array([3, 2, 1.5]), [5e5, 0, 10]
    settings = {"resolution": 32, "steps": 200, "lr": 0.01, "points": 3000, "resample_every": 80}
    surface = Surface(method="fit", settings=settings | {"snapshots": str(tmp_path)})
    mesh = surface.predict(ball(2000) * axes + centre)
    assert mesh.closed
    assert np.abs(lengths((mesh.vertices - centre) / axes) - 1).mean() < 0.02
    points = read_cloud(tmp_path / "032-0200-points.ply").positions
    assert len(points) == 7000
    assert np.abs(lengths((points - centre) / axes) - 1).mean() < 0.1


def test_the_network_without_weights_says_how_to_get_them():
    with pytest.raises(TheodoliteError, match=r"theodolite train surface.*ours_noise_005\.pt"):
        Surface(method="network")


def test_a_checkpoint_that_runs_code_is_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"state_dict": Trap()}, tmp_path / "a.pt")
    with pytest.raises(TheodoliteError, match="other than tensors"):
        Surface(method="network", weights=tmp_path / "a.pt")
    assert not (tmp_path / "sprung").exists()


def test_a_checkpoint_of_another_network_is_refused(tmp_path):
    torch.save({"state_dict": torch.nn.Linear(2, 2).state_dict()}, tmp_path / "a.pt")
    with pytest.raises(TheodoliteError, match="not a Shape As Points checkpoint"):
        Surface(method="network", weights=tmp_path / "a.pt")


def test_stereo_weights_are_refused(tmp_path):
    ModelFile(task="stereo", parts={}).save(tmp_path / "a.safetensors")
    with pytest.raises(TheodoliteError, match="'stereo', not for 'surface'"):
        Surface(method="network", weights=tmp_path / "a.safetensors")


def test_a_tiny_run_learns_and_meshes_a_ball(tmp_path, cli):
    assert cli("train", "surface", "--preset", "tiny", "-o", tmp_path / "run")[0] == 0
    lines = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if "loss" in line]
    assert np.mean(losses[-10:]) < 0.5 * np.mean(losses[:5])
    mesh = Surface(method="network", weights=tmp_path / "run").predict(7 * ball() + 100)
    assert mesh.closed
    assert np.median(lengths(mesh.vertices - 100)) == pytest.approx(7, rel=0.3)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss.surface_weighted": True, "loss.points": 1, "loss.mesh": 1},
        {"network.planes": ["xz", "yz"], "network.offsets": 0, "loss.tanh": False},
        {"network.unet": False, "network.local": False, "network.pooling": "mean"},
        {"network.sampling": "nearest", "network.leaky": True, "network.unit_normals": True},
    ],
)
def test_every_option_changes_the_loss_and_trains_every_weight(settings):
    def losses(config):
        recipe = SurfaceRecipe(config)
        recipe.prepare()
        torch.manual_seed(0)
        model, draw = recipe.build_model(), Draw()
        batch = recipe.collate([recipe.transform(s, draw) for s in recipe.training_data()[:2]])
        return model, recipe.loss(model, batch, Progress(step=0, epoch=0))

    model, terms = losses(override(PRESETS["tiny"](), settings))
    sum(terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert terms["field"] != losses(PRESETS["tiny"]())[1]["field"]
    assert set(terms) == {"field", "normals"} | (
        {"points", "mesh"} if "loss.mesh" in settings else set()
    )


def test_the_outlier_setting_overwrites_39_percent():
    drawn = corrupt(np.zeros((9, 3)), 30_000, np.random.default_rng(0), noise=0, outliers=0.5)
    assert drawn.any(axis=1).mean() == pytest.approx(1 - np.exp(-0.5), abs=0.01)


@pytest.fixture
def shapenet(tmp_path):
    """Balls. Category 1 has one to train on and two to test; 2 has several files for its one."""
    for model, file in [("1/a", ""), ("1/b", ""), ("1/c", ""), ("2/d", "_00"), ("2/d", "_01")]:
        folder = tmp_path / model / ("pointcloud" if file else "")
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / f"pointcloud{file}.npz", points=ball(20_000) / 2, normals=ball(20_000))
    (tmp_path / "2/d/psr").mkdir()
    np.savez(tmp_path / "2/d/psr/psr_00.npz", psr=np.full((32, 32, 32), 0.25, np.float16))
    lists = {"1/train": "a\r\n\r\n", "1/test": "b\nc", "2/val": "d\n", "2/test": "d"}
    for name, text in lists.items():
        (tmp_path / f"{name}.lst").write_bytes(text.encode())
    return tmp_path


def test_shapenet_fields_are_read_or_else_solved_for(shapenet):
    recipe = SurfaceRecipe(override(PRESETS["tiny"](), {"data.root": str(shapenet)}))
    (solved,), (stored,) = recipe.training_data(), recipe.validation_data()
    assert (solved.name, stored.name, len(stored.clouds)) == ("1/a", "2/d", 2)
    assert (recipe.transform(stored, None)["field"] == 0.25).all()
    inside = recipe.transform(solved, None)["field"] < 0
    assert inside.mean() == pytest.approx(np.pi / 6 / 1.2**3, rel=0.05)
    assert np.array_equal(*(recipe.transform(solved, None)["inputs"] for _ in "ab"))
    assert [shape.name for shape in find_shapes(shapenet, ("1",))] == ["1/a", "1/b", "1/c"]


def test_categories_count_once_and_a_missing_mesh_counts_against(shapenet):
    np.savez(
        shapenet / "2/d/pointcloud/pointcloud_00.npz", points=np.zeros((9, 3)), normals=ball(9)
    )
    scores = evaluate(Surface(cell=0.03), shapenet, points=2000, noise=0)
    assert scores.shapes["1/b"]["f_score"] > 0.9
    assert scores.shapes["2/d"]["normals"] == -1
    assert scores.mean["closed"] == 0.5
    assert scores.mean["chamfer_l1"] == pytest.approx(3**0.5 / 2, abs=0.01)


def test_eval_prints_the_metrics_for_a_folder_of_meshes(tmp_path, cli):
    trimesh.creation.icosphere(3).export(tmp_path / "ball.STL", "stl")
    status, printed, _ = cli("eval", "surface", "--data", tmp_path, "--points", 3000)
    assert status == 0
    names, values = (line.split() for line in printed.splitlines()[:2])
    assert float(values[1 + names.index("chamfer_l1")]) < 0.005


def test_a_network_given_in_memory_is_copied():
    network = ShapeAsPoints(PRESETS["tiny"]().network)
    used = Surface(method="network", weights=network, settings={"resolution": 16}).network
    assert (network.training, network.config.resolution, used.config.resolution) == (True, 32, 16)
