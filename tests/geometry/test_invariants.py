"""Properties that must hold for any camera, rig, rotation or mesh. Hypothesis is seeded."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from tests.rigs import SIZE, Cameras
from theodolite import Camera, Rig
from theodolite.geometry.cutting import cut, stand_on_floor
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.rig import Lens, Rectifier
from theodolite.geometry.rotations import rotation
from theodolite.geometry.simplify import simplify
from theodolite.geometry.topology import split_faces
from theodolite.tasks.surface.extraction import level_set

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)


def vectors(limit):
    return st.tuples(*[st.floats(-limit, limit)] * 3).map(np.array)


def blobs(seed):
    """A closed mesh of random topology: it often has several parts, and holes through them."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(14, 14, 14)), 1.3)
    mesh = level_set(np.float32(field - np.quantile(field, 0.6)))
    return replace(mesh, vertices=mesh.vertices.astype(float) - 6.5)


def topology(mesh):
    """Whether a mesh is closed, its number of parts, and its Euler characteristic."""
    return mesh.closed, mesh.parts, len(mesh.vertices) - len(mesh.faces) / 2


def project(points, camera):
    pixels = points @ camera.matrix.T
    return pixels[..., :2] / pixels[..., 2:]


sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))
focal_lengths, centres = st.floats(5, 5000), st.floats(-50, 50)
cameras = st.builds(Camera, fx=focal_lengths, fy=focal_lengths, cx=centres, cy=centres, size=sizes)
rotations = vectors(np.pi).map(lambda vector: Rotation.from_rotvec(vector).as_matrix())
meshes = st.integers(0, 10_000).map(blobs)


@seeded
@given(cameras, st.floats(0.01, 1000))
def test_unprojected_pixels_project_back_to_themselves(camera, depth):
    points = camera.unproject(np.full(camera.size, depth))
    assert_allclose(project(points, camera), np.indices(camera.size[::-1]).T, atol=1e-8)
    assert (points[..., 2] == depth).all()


@seeded
@given(cameras, sizes)
def test_resizing_keeps_the_rays_through_the_image_corners(camera, size):
    def corner_rays(camera):
        height, width = camera.size
        corners = np.array([[-0.5, -0.5, 1], [width - 0.5, height - 0.5, 1]])
        return np.linalg.solve(camera.matrix, corners.T)

    assert_allclose(corner_rays(camera.resized(size)), corner_rays(camera), atol=1e-9)
    assert_allclose(camera.resized(size).resized(camera.size).matrix, camera.matrix, atol=1e-9)


@seeded
@given(cameras, st.floats(0.01, 2), st.floats(-5, 5), st.integers(2, 5))
def test_a_resized_rig_gives_the_same_depth_for_the_scaled_disparity(camera, baseline, offset, k):
    rig = Rig(focal_length=camera.fx, baseline=baseline, disparity_offset=offset, size=camera.size)
    larger, disparity = rig.resized((k * rig.size[0], k * rig.size[1])), np.arange(6.0, 60)
    assert_allclose(larger.depth(k * disparity), rig.depth(disparity), rtol=1e-5)
    assert_allclose(rig.disparity(rig.depth(disparity)), disparity, rtol=1e-5)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.int16, np.int64])
def test_integer_maps_give_what_their_floats_give(kind):
    camera = Camera(fx=300, fy=300, cx=160, cy=120, size=SIZE)
    lens = Lens(camera=camera, distortion=np.array([0.5, 0, 0, 0]), rectified_from_camera=np.eye(3))
    rig = Rig(focal_length=300, baseline=1, size=SIZE, disparity_offset=-9, lenses=(lens, lens))
    values = np.random.default_rng(0).integers(256, size=SIZE)
    for convert in camera.unproject, rig.depth, rig.disparity, Rectifier(rig).depth:
        assert_allclose(convert(values.astype(kind)), convert(values.astype(float)), atol=1e-4)


@seeded
@given(vectors(0.03), vectors(0.005), st.floats(1, 5))
def test_rectified_pixels_on_one_row_see_the_same_point(turn, shift, depth):
    real = Cameras(R=cv2.Rodrigues(turn)[0], T=(shift - [0.1, 0, 0])[:, None])
    *turns, projection = cv2.stereoRectify(
        real.M1, real.D1, real.M2, real.D2, SIZE[::-1], real.R, real.T
    )[:3]
    left, right = (
        Lens(
            camera=Camera(fx=k[0, 0], fy=k[1, 1], cx=k[0, 2], cy=k[1, 2], size=SIZE),
            distortion=distortion,
            rectified_from_camera=rectifying,
        )
        for k, distortion, rectifying in zip(
            (real.M1, real.M2), (real.D1, real.D2), turns, strict=True
        )
    )
    rig = Rig(
        focal_length=projection[0, 0],
        baseline=np.linalg.norm(real.T),
        principal_point=tuple(projection[:2, 2]),
        size=SIZE,
        lenses=(left, right),
    )
    # Each raw image holds its own pixel coordinates, so a rectified pixel tells where it came from.
    coordinates, rectifier = np.float32(np.indices(SIZE[::-1]).T), Rectifier(rig)
    sources, disparity = rectifier.pictures(coordinates, coordinates), round(30 / depth)
    depths = np.full(SIZE, rig.depth(np.array(float(disparity))))
    rows, columns = np.mgrid[60:180:20, 90:250:20].reshape(2, -1)
    points = rig.camera.unproject(depths)[rows, columns] @ left.rectified_from_camera

    in_left = cv2.projectPoints(points, np.zeros(3), np.zeros(3), real.M1, real.D1)[0][:, 0]
    in_right = cv2.projectPoints(points, turn, real.T, real.M2, real.D2)[0][:, 0]
    assert_allclose(sources[0][rows, columns], in_left, atol=0.1)
    assert_allclose(sources[1][rows, columns - disparity], in_right, atol=0.1)
    # A wall that faces the raw left camera is slanted for the rectified one.
    wall = rig.camera.unproject(rectifier.depth(np.full(SIZE, depth, np.float32)))[rows, columns]
    assert_allclose((wall @ left.rectified_from_camera)[:, 2], depth, rtol=1e-5)


@seeded
@given(vectors(7))
def test_a_rotation_is_roll_then_pitch_then_yaw(angles):
    roll, pitch, yaw = angles
    expected = Rotation.from_euler("zxy", angles).as_matrix()
    assert_allclose(rotation(pitch=pitch, yaw=yaw, roll=roll), expected, atol=1e-12)


@seeded
@given(meshes, rotations, vectors(1e6), st.floats(0.1, 10))
def test_area_and_volume_follow_the_scale_but_not_the_pose(mesh, turn, shift, scale):
    moved = replace(mesh, vertices=scale * mesh.vertices @ turn.T + shift)
    assert moved.area == pytest.approx(scale**2 * mesh.area)
    assert moved.signed_volume() == pytest.approx(scale**3 * mesh.signed_volume())
    inside_out = replace(mesh, faces=np.ascontiguousarray(mesh.faces[:, ::-1]))
    assert -inside_out.signed_volume() == pytest.approx(mesh.signed_volume())
    assert mesh.signed_volume() > 0


@seeded
@given(meshes, rotations)
def test_both_halves_of_a_cut_are_closed_and_add_up_to_the_volume(mesh, turn):
    volumes = []
    for flip in [1, 1, 1], [1, -1, -1]:
        turned = replace(mesh, vertices=mesh.vertices @ turn.T * flip)
        half = stand_on_floor(cut(turned, turned.vertices[:, 2]))
        assert half.closed
        volumes.append(half.signed_volume())
    assert min(volumes) > 0
    assert sum(volumes) == pytest.approx(mesh.signed_volume())


@seeded
@given(meshes, st.floats(0, 1))
def test_simplifying_keeps_every_part_and_hole(mesh, share):
    simple = simplify(mesh, max_faces := int(share * len(mesh.faces)))
    assert topology(simple) == topology(mesh)
    if share > 0.3:
        assert len(simple.faces) <= max_faces
        assert simple.signed_volume() == pytest.approx(mesh.signed_volume(), rel=0.05)


@seeded
@given(meshes)
def test_splitting_faces_changes_neither_topology_nor_volume(mesh):
    faces, edges = split_faces(mesh.faces, len(mesh.vertices))
    finer = Mesh(vertices=np.r_[mesh.vertices, mesh.vertices[edges].mean(axis=1)], faces=faces)
    assert topology(finer) == topology(mesh)
    assert finer.signed_volume() == pytest.approx(mesh.signed_volume())
