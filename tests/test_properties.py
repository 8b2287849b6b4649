"""What must hold for any input, tried on seeded random ones."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial import ConvexHull

from tests.rigs import Cameras
from theodolite import Camera, PointCloud, Rig
from theodolite.geometry import normals
from theodolite.geometry.cutting import cut
from theodolite.geometry.mesh import Mesh, unit
from theodolite.geometry.rotations import rotation
from theodolite.geometry.simplify import simplify
from theodolite.io.calibration import read_rig
from theodolite.io.calibration.intrinsics import read_intrinsics
from theodolite.io.images import encode_png, read_image
from theodolite.io.maps.normals import encode_normals, read_normals
from theodolite.io.maps.scalar import encode_map, read_map
from theodolite.io.meshes import encode_mesh, read_mesh
from theodolite.io.points import read_cloud
from theodolite.tasks.face.data.scans import read_landmarks
from theodolite.tasks.pose import JOINTS, find_pictures
from theodolite.tasks.pose.result import PoseResult
from theodolite.training import ModelFile, Part


@pytest.fixture(params=range(8))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def size(rng):
    return tuple(rng.integers(24, 70, 2).tolist())


@pytest.fixture
def camera(rng, size):
    (fx, fy), (cy, cx) = (
        rng.uniform(60, 120, 2).tolist(),
        (rng.uniform(0.3, 0.7, 2) * size).tolist(),
    )
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=size)


@pytest.fixture
def hull(rng):
    return ConvexHull(unit(rng.normal(size=(300, 3))) * rng.uniform(0.5, 2, 3))


@pytest.fixture
def mesh(hull):
    given = Mesh(vertices=hull.points, faces=hull.simplices)
    outwards = (given.area_vectors * hull.equations[:, :3]).sum(axis=1, keepdims=True) > 0
    return replace(given, faces=np.where(outwards, given.faces, given.faces[:, ::-1]))


def stored(folder, name, data):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder / name


def test_unprojected_points_project_to_their_pixels_at_any_size(rng, camera, size):
    seen = camera.unproject(rng.uniform(0.1, 50, size))
    pixels = np.indices(size)[::-1].transpose(1, 2, 0)
    for scale in 1, 3:
        projected = seen @ camera.resized((scale * size[0], scale * size[1])).matrix.T
        assert_allclose(
            projected[..., :2] / projected[..., 2:], (pixels + 0.5) * scale - 0.5, atol=1e-3
        )


def test_depth_and_disparity_undo_each_other(rng):
    focal, baseline, offset = rng.uniform([100, 0.01, -30], [3000, 1, 30])
    rig, depth = (
        Rig(focal_length=focal, baseline=baseline, disparity_offset=offset),
        rng.uniform(1, 9, 50),
    )
    assert_allclose(rig.disparity(depth), focal * baseline / depth - offset, atol=1e-3)
    assert_allclose(rig.depth(rig.disparity(depth)), depth, rtol=1e-4)


@pytest.mark.parametrize("method", ["fitted", "plane", "cross"])
def test_any_plane_gives_its_normal(rng, camera, size, method):
    normal = unit(np.array([[*rng.uniform(-0.4, 0.4, 2), 1]]))[0]
    depth = rng.uniform(1, 5) / (camera.unproject(np.ones(size)) @ normal)
    found = getattr(normals, f"{method}_normals")(np.float32(depth), camera)
    assert np.abs(found[6:-6, 6:-6] - normal).max() < 2e-3


def test_area_and_volume_are_qhulls_wherever_the_mesh_is(rng, mesh, hull):
    turn = rotation(**dict(zip(("pitch", "yaw", "roll"), rng.uniform(-4, 4, 3), strict=True)))
    moved = replace(mesh, vertices=mesh.vertices @ turn.T + rng.normal(0, 1e5, 3))
    assert (moved.closed, moved.parts) == (True, 1)
    assert (moved.area, moved.signed_volume()) == pytest.approx((hull.area, hull.volume))


def test_the_two_sides_of_a_cut_make_the_whole(rng, mesh):
    heights = mesh.vertices @ rng.normal(size=3) + rng.uniform(-0.1, 0.1)
    areas = [cut(mesh, sign * heights).area for sign in (1, -1)]
    assert min(areas) > 0.2 * mesh.area
    assert sum(areas) == pytest.approx(mesh.area)


def test_a_simplified_mesh_stays_closed_and_as_large(rng, mesh):
    simple = simplify(mesh, most := int(rng.integers(150, 400)))
    assert (simple.closed, len(simple.faces) <= most) == (True, True)
    assert simple.signed_volume() == pytest.approx(mesh.signed_volume(), rel=0.05)


@pytest.mark.parametrize("name", ["a.ply", "a.obj", "a.stl", "a.glb"])
def test_meshes_come_back(tmp_path, mesh, name):
    back = read_mesh(stored(tmp_path, name, encode_mesh(mesh, Path(name))))
    assert_allclose(back.vertices[back.faces], mesh.vertices[mesh.faces], atol=1e-5)


def test_clouds_come_back_from_ply_and_from_text(rng, tmp_path):
    positions = rng.normal(rng.normal(0, 1e6, 3), 10, (rng.integers(5, 200), 3))
    cloud = PointCloud(
        positions=positions, colours=rng.integers(256, size=positions.shape, dtype="u1")
    )
    separator, end = rng.choice([" ", "\t", ",", ";"]), rng.choice(["\n", "\r\n", "\n\n"])
    rows = [
        [*map(repr, p), *map(str, c)]
        for p, c in zip(positions.tolist(), cloud.colours, strict=True)
    ]
    text = end.join(separator.join(row) for row in [["X", "Y", "Z", "R", "G", "B"], *rows])
    text = text.replace(".", ",") if separator == ";" else text
    for name, data in ("a.ply", cloud.to_ply()), ("a.csv", text):
        back = read_cloud(stored(tmp_path, name, data))
        assert_allclose(back.positions, positions, rtol=0, atol=1e-8)
        assert_array_equal(back.colours, cloud.colours)


@pytest.mark.parametrize(("name", "step"), [("a.pfm", 0), ("a.npy", 0), ("a.png", 1 / 256)])
def test_maps_come_back_with_their_holes(rng, size, tmp_path, name, step):
    values = np.float32(np.where(rng.random(size) < 0.2, np.nan, rng.uniform(0.1, 250, size)))
    back = read_map(stored(tmp_path, name, encode_map(values, Path(name), scale=256)))
    assert_allclose(back, values, rtol=0, atol=step / 2)


@pytest.mark.parametrize(
    ("suffix", "bits"), [(".png", 8), (".png", 16), (".npy", 16), (".exr", 16)]
)
def test_normals_come_back_with_their_holes(rng, size, tmp_path, suffix, bits):
    vectors = unit(rng.normal(size=(size[0] * size[1], 3))).reshape(*size, 3)
    vectors = np.float32(vectors * (rng.random((*size, 1)) > 0.2))
    data = encode_normals(vectors, suffix, convention="opengl", bits=bits)
    back, convention = read_normals(stored(tmp_path, f"a{suffix}", data))
    assert_allclose(back, vectors, atol=2 / 2**bits)
    assert convention == (None if suffix == ".npy" else "opengl")


def test_pictures_come_back_for_us_and_for_pillow(rng, size, tmp_path):
    pixels = rng.integers(256, size=(*size, 3), dtype=np.uint8)
    path = stored(tmp_path, "a.png", encode_png(pixels))
    assert_array_equal([read_image(path), np.asarray(Image.open(path))], [pixels] * 2)


def test_intrinsics_and_landmarks_come_back_from_any_table(rng, camera, tmp_path):
    def table(rows):
        return stored(tmp_path, "a.txt", "\n".join(separator.join(map(repr, row)) for row in rows))

    separator, points = rng.choice([" ", "\t", ",", ", ", ";"]), rng.normal(0, 40, (7, 3))
    for rows in camera.matrix.tolist(), [[camera.fx, camera.fy, camera.cx, camera.cy]]:
        assert_array_equal(read_intrinsics(table(rows)).matrix, camera.matrix)
    assert_allclose(read_landmarks(table(points.tolist())), points)


def test_either_kind_of_calibration_gives_the_distance_between_the_cameras(rng, tmp_path):
    shift = rng.uniform([[-0.3], [-0.005], [-0.005]], [[-0.05], [0.005], [0.005]])
    cameras = Cameras(T=shift, R=rotation(pitch=rng.normal(0, 0.02), yaw=rng.normal(0, 0.02)))
    for files in [cameras.save_opencv(tmp_path / "a.yaml")], cameras.save_ros(tmp_path):
        assert read_rig(files).baseline == pytest.approx(np.linalg.norm(shift))


def test_model_files_come_back(rng, tmp_path):
    kinds = torch.float32, torch.float16, torch.int64
    weights = {
        f"layer/{n}.weight": (99 * torch.randn(rng.integers(4, size=n).tolist())).to(kind)
        for n, kind in enumerate(kinds)
    }
    ModelFile(task="any", parts={"a": Part(weights=weights)}).save(tmp_path / "a.safetensors")
    back = ModelFile.read(tmp_path / "a.safetensors").parts["a"].weights
    torch.testing.assert_close(back, weights, rtol=0, atol=0)


def test_coco_results_come_back_as_annotations(rng, size, tmp_path):
    count, image = rng.integers(1, 6), np.zeros((*size, 3), np.uint8)
    joints = np.dstack([rng.uniform(1, 20, (count, 17, 2)), np.ones((count, 17))])
    found = PoseResult(
        joints=joints, scores=np.ones(count), boxes=np.zeros((count, 4)), image=image
    )
    stored(tmp_path, "a.png", encode_png(image))
    document = {
        "images": [{"id": 0, "file_name": "a.png"}],
        "annotations": [person | {"id": n} for n, person in enumerate(found.to_coco())],
        "categories": [{"id": 1, "keypoints": JOINTS}],
    }
    [picture] = find_pictures(stored(tmp_path, "a.json", json.dumps(document)))
    assert_allclose(picture.joints, joints, atol=1e-3)
