"""The default method on shapes whose surface is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from tests.clouds import BALL, ball, off_ring, ring, room, stockpile
from theodolite import PointCloud, Surface, TheodoliteError, TheodoliteWarning
from theodolite.geometry.mesh import lengths, unit
from theodolite.geometry.rotations import rotation
from theodolite.tasks.surface import evaluate
from theodolite.tasks.surface.scan import PreparedScan
from theodolite.tasks.surface.spectral.orientation import normals_sign

RING = 2 * np.pi**2 * 0.3**2


@pytest.fixture(scope="module")
def plain_ring():
    return Surface().predict(ring())


def test_a_ring_keeps_its_hole_area_and_volume(plain_ring):
    mesh = plain_ring
    assert (mesh.closed, mesh.parts, len(mesh.vertices) - len(mesh.faces) / 2) == (True, 1, 0)
    assert off_ring(mesh.vertices).mean() < 0.002
    assert mesh.area == pytest.approx(4 * np.pi**2 * 0.3, rel=0.01)
    assert abs(mesh.volume - RING) < mesh.volume_uncertainty < 0.02 * RING
    assert 0 < mesh.distance < mesh.distance_95 < 0.005


def test_noise_is_averaged_and_outliers_are_ignored():
    rng = np.random.default_rng(1)
    points = ring(12_000) + rng.normal(0, 0.02, (12_000, 3))
    points[:1200] = rng.uniform(-1, 1, (1200, 3)) * [1.4, 1.4, 0.8]
    mesh = Surface().predict(points)
    assert (mesh.closed, mesh.parts) == (True, 1)
    assert off_ring(mesh.vertices).mean() < 0.35 * 0.02
    assert mesh.volume == pytest.approx(RING, rel=0.02)
    assert 700 < mesh.strays < 1300


def test_survey_coordinates_give_the_same_shape_in_ply_and_obj(tmp_path, plain_ring):
    shift = [500_000.25, 5_000_000.5, 300]
    far = Surface().predict(ring() + shift)
    for name in "far.ply", "far.obj":
        far.save(tmp_path / name)
        written = trimesh.load(tmp_path / name, process=False).vertices - shift
        assert KDTree(plain_ring.vertices).query(written)[0].max() < 1e-3


@pytest.mark.parametrize("stray", [[0, 0, 2.5], [1e7, -3e6, 0]])
def test_one_far_stray_point_changes_nothing(plain_ring, stray):
    mesh = Surface().predict(np.vstack([ring(), stray]))
    assert mesh.strays == plain_ring.strays + 1
    assert mesh.volume == pytest.approx(plain_ring.volume, rel=1e-4)
    assert mesh.cell == pytest.approx(plain_ring.cell, rel=1e-4)


def test_rows_that_are_not_finite_are_dropped_and_counted(plain_ring):
    mesh = Surface().predict(np.vstack([[np.nan, 0, 0], ring(), [0, np.inf, 0]]))
    assert (mesh.points, mesh.dropped) == (6000, 2)
    assert np.array_equal(mesh.vertices, plain_ring.vertices)


@pytest.mark.parametrize("apart", [2, 500])
def test_two_separate_objects_both_survive(apart):
    mesh = Surface().predict(np.vstack([ball(), 0.4 * ball(700, seed=1) + [apart, 0, 0]]))
    assert (mesh.closed, mesh.parts) == (True, 2)
    assert mesh.volume == pytest.approx(BALL * (1 + 0.4**3), rel=0.01)


def test_a_separate_flat_patch_is_named_and_left_out():
    patch = ball(500) * [1, 1, 0] + [50, 0, 0]
    with pytest.warns(TheodoliteWarning, match="group of 500 points .* plane"):
        assert Surface().predict(np.vstack([ball(), patch])).parts == 1


def test_a_room_from_one_tripod_has_its_volume():
    assert Surface().predict(room()).volume == pytest.approx(8 * 5 * 2.8, rel=0.02)


@pytest.mark.parametrize("shape", ["cone", "mound"])
def test_a_stockpile_is_closed_against_sloping_ground(shape):
    points, volume = stockpile(shape=shape)
    turn = rotation(pitch=0.1, roll=0.5)
    mesh = Surface(ground=True).predict(points @ turn.T + [6e5, 5e6, 100])
    assert (mesh.closed, mesh.parts) == (True, 1)
    assert mesh.volume == pytest.approx(volume, rel=0.02)
    assert ((mesh.vertices - [6e5, 5e6, 100]) @ turn)[:, 2].min() == pytest.approx(0, abs=0.02)


def test_the_volume_of_an_open_scan_is_withheld(tmp_path, cli):
    np.save(tmp_path / "pile.npy", stockpile(5000)[0])
    command = "surface", tmp_path / "pile.npy", "-o", tmp_path / "pile.ply"
    assert json.loads(cli(*command, "--json")[1])["volume"] is None
    printed = cli(*command)[1]
    assert all(word in printed for word in ("withheld", "--trim", "--ground"))


def test_ground_is_not_made_up():
    with pytest.raises(TheodoliteError, match="no ground"):
        Surface(ground=True).predict(ball())


def test_trimming_leaves_the_seen_half_facing_its_camera():
    points = ball(12_000)
    mesh = Surface(trim=True).predict(points[points[:, 2] < -0.3] + [0, 0, 4])
    assert (mesh.closed, mesh.parts, mesh.volume) == (False, 1, None)
    assert mesh.area == pytest.approx(2 * np.pi * 0.7, rel=0.08)
    assert (
        len(mesh.vertices)
        - len(trimesh.Trimesh(mesh.vertices, mesh.faces).edges_unique)
        + len(mesh.faces)
        == 1
    )
    assert mesh.area_vectors[:, 2].sum() == pytest.approx(-np.pi * (1 - 0.3**2), rel=0.05)


def test_a_dense_scan_shows_detail_finer_than_the_grid():
    def radius(directions):
        return 1 + 0.003 * np.sin(150 * directions[:, 0])

    directions = ball(600_000)
    mesh = Surface(cell=0.006).predict(directions * radius(directions)[:, None])
    assert (mesh.closed, mesh.cell) == (True, pytest.approx(0.006))
    ripple = radius(unit(mesh.vertices)) - 1
    assert np.std(lengths(mesh.vertices) - 1 - ripple) < 0.3 * ripple.std()


def test_the_cell_sets_the_resolution_within_limits():
    mesh = Surface(cell=0.1).predict(ball())
    assert mesh.cell == pytest.approx(0.1)
    assert len(mesh.faces) == pytest.approx(3 * 4 * np.pi / 0.01, rel=0.15)
    for cell in 1e-6, 50:
        with pytest.raises(TheodoliteError, match="give one from"):
            Surface(cell=cell).predict(ball())


def test_a_simplified_mesh_stays_closed_and_near():
    mesh = Surface(max_faces=800).predict(ring())
    assert 780 <= len(mesh.faces) <= 800
    assert (mesh.closed, len(mesh.vertices) - len(mesh.faces) / 2) == (True, 0)
    assert mesh.volume == pytest.approx(RING, rel=0.03)
    with pytest.raises(TheodoliteError, match=r"needs .* faces"):
        Surface(max_faces=4, cell=0.1).predict(ring())


def test_colours_from_0_to_1_are_not_taken_for_black():
    with pytest.raises(TheodoliteError, match="float64; give uint8"):
        PointCloud(positions=ball(), colours=abs(ball()))


def test_colours_are_carried_to_the_mesh():
    points = ball()
    colours = np.uint8(127.5 + 127 * points)
    mesh = Surface().predict(PointCloud(positions=points, colours=colours))
    assert np.abs(mesh.colours - (127.5 + 127 * mesh.vertices)).mean() < 3


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda n: n, 1),
        (lambda n: -n, -1),
        (lambda n: n * np.sign(n[:, :1]), 0),
        (lambda n: n * np.random.default_rng(0).choice([-1, 1], (len(n), 1)), 0),
        (lambda n: 0 * n, 0),
        (lambda n: 0 * n + [0, 0, 1], 0),
    ],
    ids=["outward", "inward", "towards a viewer", "either way", "zero", "constant"],
)
def test_a_files_normals_are_used_only_if_consistent(change, verdict):
    cloud = PointCloud(positions=ball(), normals=np.float32(change(ball())))
    sample = PreparedScan.from_cloud(cloud).sample
    assert normals_sign(sample, cloud.normals[sample.indices]) == verdict
    assert Surface(cell=0.05).predict(cloud).volume == pytest.approx(BALL, rel=0.01)


def test_given_normals_tell_what_the_points_alone_cannot():
    # A bowl and a dome have the same points.
    half = ball()[ball()[:, 0] > 0.3]
    for sign in 1, -1:
        cloud = PointCloud(positions=half, normals=np.float32(sign * half))
        assert sign * Surface(trim=True).predict(cloud).area_vectors[:, 0].sum() > 2


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.empty((0, 3)), "too few points: 0"),
        (ball(20), "too few points: 20"),
        (np.ones((500, 3)), "too few points: 1"),
        (np.full((500, 3), np.nan), "too few points: 0"),
        (ball()[:, :1] * [1, 2, 3] + 5e6, "on a line"),
        ((ball() * [1, 1, 0]) @ rotation(pitch=1, yaw=2), "on a plane"),
        (stockpile(5000)[0] * [1, 1, 0] + ball(5000) * 0.05, "on a plane"),
        (np.zeros((3, 500)), "shape N x 3"),
    ],
)
def test_a_cloud_with_no_surface_is_refused_with_the_cause(points, cause):
    with pytest.raises(TheodoliteError, match=cause):
        Surface().predict(points)


def test_the_command_prints_its_figures_and_never_writes_over_its_input(tmp_path, cli):
    PointCloud(positions=ball()).save(tmp_path / "a.ply")
    status, printed, _ = cli("surface", tmp_path / "a.ply", "-o", tmp_path / "b.glb", "--picture")
    assert status == 0
    assert all(
        word in printed
        for word in ("cell", "closed, 1 part", "area      12.5", "volume    4.1", "distance")
    )
    assert (tmp_path / "b-picture.png").exists()
    for output, cause in ("a.ply", "also an input"), ("b.fbx", ".glb"):
        status, _, said = cli("surface", tmp_path / "a.ply", "-o", tmp_path / output)
        assert (status, cause in said) == (2, True)


def test_a_preview_is_never_written_over_an_input(tmp_path, plain_ring):
    source = tmp_path / "a-picture.png"
    source.write_bytes(b"points")
    with pytest.raises(TheodoliteError, match="also an input"):
        replace(plain_ring, sources=(source,)).save(tmp_path / "a.ply", picture=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"points"]


def test_real_shapes_are_meshed_closely(tmp_path, reference):
    (tmp_path / "bunny.obj").symlink_to(reference / "data/surface/more_meshes/bunny.obj")
    scores = evaluate(Surface(), tmp_path, noise=0.005).mean
    assert scores["closed"] == 1
    assert scores["chamfer_l1"] < 0.0034


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_the_sample_covers_a_dense_cloud_whatever_seed_drew_it(seed):
    rng = np.random.default_rng(seed)
    height, turn = 2 * rng.random(90_000) - 1, 2 * np.pi * rng.random(90_000)
    radius = np.sqrt(1 - height**2)
    points = np.c_[radius * np.cos(turn), radius * np.sin(turn), height]
    chosen = PreparedScan.from_cloud(PointCloud(positions=points)).sample.indices
    assert np.mean(height[chosen] > 0) == pytest.approx(0.5, abs=0.02)
