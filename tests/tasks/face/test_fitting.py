"""Heads from scans and depth maps, and the solver that fits them."""

import json

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.transform import Rotation

from theodolite import Camera, PointCloud, TheodoliteError
from theodolite.geometry import se3
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.rotations import rotation
from theodolite.render.meshes import rasterise
from theodolite.tasks.face import read_head_model, scan_distances
from theodolite.tasks.face.fitting.solver import FitView, HeadFit, HeadFitter
from theodolite.tasks.face.fitting.terms import LandmarkTerm, surface_samples
from theodolite.tasks.face.head_models.realistic import realistic_head
from theodolite.tasks.face.head_pose import FACING, project
from theodolite.tasks.face.metrics import METRICAL


def person(seed, expression=0):
    """A random head's vertices in millimetres, and noisy points on its front half."""
    head, rng = realistic_head(), np.random.default_rng(seed)
    vertices = 1000 * head.vertices(rng.normal(size=head.modes)).astype(float)
    points = surface_samples(head).weights @ (vertices + expression)
    points = points[points[:, 2] > -85]
    return vertices, points + rng.normal(0, 1, points.shape)


def error_mm(result, vertices):
    head = realistic_head()
    truth = vertices[head.face_mask], head.landmarks7(vertices)
    return scan_distances(*truth, result, result.landmarks7, METRICAL).mean()


@pytest.mark.parametrize("name", ["james", "lee"])
def test_the_front_half_of_a_real_scan_is_fitted_within_its_figure(face, reference, name):
    scan, rng = np.load(reference / f"data/face/scans/{name}/scan.npz"), np.random.default_rng(0)
    points = scan["eval_points"][scan["eval_points"][:, 2] > np.median(scan["eval_points"][:, 2])]
    points = Rotation.random(random_state=0).apply(points + rng.normal(0, 1, points.shape))
    head = face.fit_scan(points)
    truth = scan["eval_points"], scan["landmarks7"]
    assert scan_distances(*truth, head, head.landmarks7, METRICAL).mean() < 0.7


def test_the_command_finds_a_head_among_hair_shoulders_and_a_wall(cli, tmp_path):
    vertices, points = person(1)
    rng, hair = np.random.default_rng(0), points[:, 1] > 80
    points[hair] *= rng.uniform(1.08, 1.2, (hair.sum(), 1))
    body = trimesh.creation.icosphere(5).vertices * [230, 250, 110] + [0, -390, -90]
    wall = np.c_[rng.uniform(-500, 500, (20_000, 2)), np.full(20_000, -400)]
    colours = np.full((len(points) + len(body) + len(wall), 3), [20, 20, 200], np.uint8)
    colours[: len(points)][~hair] = 200, 150, 120
    pose = se3.from_vector(np.array([3, -40, 7, 1.0, 2, -0.5]))
    cloud = se3.apply(pose, np.vstack([points, body, wall]) / 1000)
    PointCloud(positions=cloud, colours=colours).save(tmp_path / "me.ply")

    status, said, _ = cli("face", tmp_path / "me.ply", "-o", tmp_path)

    assert (status, "measured" in said, "estimate" in said) == (0, True, False)
    figures = json.loads((tmp_path / "me/pose.json").read_text())
    assert (figures["head_model"], figures["scan"]["unit"]) == ("realistic", "m")
    found = se3.apply(
        np.array(figures["scan"]["scan_from_head"]), np.load(tmp_path / "me/kpt68.npy")[0]
    )
    true = se3.apply(pose, realistic_head().landmarks68(vertices) / 1000)
    assert np.linalg.norm(found - true, axis=1).mean() < 0.002
    assert np.asarray(Image.open(tmp_path / "me/mesh-texture.jpg"))[:700, :, 0].min() > 150


def test_a_smile_is_taken_out_of_the_head(face):
    vertices, points = person(2, 800 * realistic_head().expressions("mouthSmile")[0])
    head = face.fit_scan(points / 10)
    assert (head.scan.unit, head.scan.expression["mouthSmile"]) == (
        "cm",
        pytest.approx(0.8, abs=0.2),
    )
    assert error_mm(head, vertices) < 0.7


def test_a_coarse_mesh_is_fitted_by_its_triangles(face, tmp_path):
    vertices, _ = person(3)
    trimesh.Trimesh(vertices, realistic_head().triangles).export(tmp_path / "me.stl")
    assert error_mm(face.predict(tmp_path / "me.stl"), vertices) < 0.3


@pytest.mark.parametrize("kind", ["egg", "back of a head", "three points"])
def test_a_cloud_without_a_face_is_named(face, tmp_path, kind):
    back = surface_samples(realistic_head()).weights @ realistic_head().mean
    points = {
        "egg": trimesh.creation.icosphere(5).vertices * [75, 110, 95],
        "back of a head": back[back[:, 2] < -0.07],
        "three points": np.eye(3),
    }[kind]
    PointCloud(positions=points).save(tmp_path / "thing.ply")
    with pytest.raises(TheodoliteError, match=r"thing\.ply"):
        face.fit_scan(tmp_path / "thing.ply")


def test_a_depth_map_gives_the_true_size(cli, face, portrait, tmp_path):
    head, camera = realistic_head(), Camera(fx=450, fy=450, cx=130, cy=140)
    guess = face.predict(portrait)
    vertices, view = 1.1 * 1000 * head.mean.astype(float), guess.views[0]
    pose = view.camera_from_head.copy()
    pose[2, 3] *= camera.fx / view.camera.fx
    pose[:3, 3] *= 1.1
    pixels = se3.apply(pose, vertices) @ camera.matrix.T
    depth = rasterise(np.c_[pixels, pixels[:, 2]], head.triangles, 280, 260, np.zeros((1, 2)), 0.0)
    Image.fromarray(depth[1][0].clip(max=2000).round().astype(np.uint16)).save(
        tmp_path / "depth.png"
    )
    Image.fromarray(portrait).save(tmp_path / "me.png")
    words = "face", tmp_path / "me.png", "--depth", tmp_path / "depth.png", "-o", tmp_path

    assert cli(*words, "--intrinsics", "450,450,130,140")[0] == 0

    seven, true = np.load(tmp_path / "me/kpt7.npy"), head.landmarks7(vertices)
    assert seven.std() == pytest.approx(true.std(), rel=0.03)
    found = json.loads((tmp_path / "me/pose.json").read_text())["views"][0]["camera_from_head"]
    assert_allclose(np.array(found)[:3, 3], pose[:3, 3], atol=2)
    with pytest.raises(TheodoliteError, match="give --intrinsics"):
        face.predict(portrait, depth=tmp_path / "depth.png")
    with pytest.raises(TheodoliteError, match="aligned to the photo"):
        face.predict(portrait, depth=np.ones((100, 200)))


def test_several_views_share_one_identity_and_keep_their_own_expressions():
    head, camera = realistic_head(), Camera(fx=900, fy=900, cx=0, cy=0)
    fitter = HeadFitter(head, head.expressions("jawOpen"))
    identity, views = np.random.default_rng(0).normal(size=head.modes), []
    for yaw, jaw in (-0.6, 0.0), (0, 0.5), (0.6, 0.2):
        pose = se3.compose(FACING @ rotation(yaw=yaw), np.array([0, 0, 500]))
        pixels = project(head.landmarks68(fitter.vertices(identity, [jaw])), pose, camera)[:, :2]
        term = LandmarkTerm(
            landmarks=head.landmarks68, pixels=pixels, whitening=np.eye(2) / 0.3, camera=camera
        )
        start = se3.compose(FACING, np.array([0, 0, 550]))
        views.append(FitView(terms=[term], sensor_from_head=start, expression=np.zeros(1)))
    fit = HeadFit(identity=np.zeros(head.modes), views=views)

    for modes in 0, 0, 0, None, None, None, None:
        fit = fitter.step(fit, modes)

    assert_allclose([view.expression[0] for view in fit.views], [0, 0.5, 0.2], atol=0.05)
    found, true = (head.landmarks68(head.vertices(one)) for one in (fit.identity, identity))
    assert_allclose(found / found.std(), true / true.std(), atol=0.05)


def test_the_realistic_mean_is_icts_and_its_people_vary_as_much(reference):
    ict, head = read_head_model(reference / "data/face/head_model/ict_head.npz"), realistic_head()
    mean = Mesh(vertices=head.mean, faces=head.triangles)
    samples = surface_samples(ict)  # These leave out the insides of its lips and nostrils.
    truth = (samples.weights @ ict.mean)[samples.on_face][::5], ict.landmarks7(ict.mean)
    assert scan_distances(*truth, mean, head.landmarks7(head.mean), METRICAL).mean() < 0.0006
    ours, theirs = (one.landmarks7(one.identity_basis)[:, :, 0] for one in (head, ict))
    spreads = [np.linalg.norm(x[:, 3] - x[:, 0]) for x in (ours, theirs)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.2)
