"""Scans that know their sensor, scan lines, and earthworks."""

import json

import numpy as np
import pytest

from tests.clouds import BALL, ball, ring, room, stockpile
from theodolite import PointCloud, Stereo, Surface, TheodoliteError, TheodoliteWarning
from theodolite.geometry.mesh import dots, lengths, unit
from theodolite.geometry.rotations import rotation
from theodolite.io.points import read_cloud
from theodolite.tasks.surface.range_mesh import scanned_from_origin
from theodolite.tasks.surface.scan_lines import line_gap

HEIGHT = 1.8
HEAP, PIT = np.pi * 3**2 * 1.5 / 3, np.pi * 4**2 * 2.5 / 3


def sweep(step_deg=0.5):
    """A 16-beam lidar over a road, with a wall at y = 12 and a board 4 m wide at y = 6."""
    azimuth, elevation = np.radians(np.mgrid[0:360:step_deg, -15:16:2]).reshape(2, -1)
    rays = unit(np.c_[np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) + 1e-9
    board = np.where(np.abs(6 * rays[:, 0] / rays[:, 1]) < 2, 6 / rays[:, 1], -1)
    hits = np.c_[-HEIGHT / rays[:, 2], 12 / rays[:, 1], board]
    ranges = np.where(hits > 0, hits, np.inf).min(axis=1)
    ranges += np.random.default_rng(0).normal(0, 0.01, len(rays))
    return (rays * ranges[:, None])[ranges < 60]


def rings(count, shape=(1, 1, 1)):
    """An ellipsoid that is scanned along its circles of latitude."""
    polar, azimuth = np.mgrid[0.5:count:1, 0 : 2 * np.pi : 0.01].reshape(2, -1)
    polar *= np.pi / count
    radius = np.sin(polar)
    return np.c_[radius * np.cos(azimuth), radius * np.sin(azimuth), np.cos(polar)] * shape


def site():
    x, y = np.random.default_rng(0).uniform(-10, 10, (2, 8000))
    z = 1.5 * (1 - np.hypot(x + 5, y) / 3).clip(0) - 2.5 * (1 - np.hypot(x - 4, y) / 4).clip(0)
    return np.c_[x, y, z + np.random.default_rng(1).normal(0, 0.01, len(z))]


def front_share(mesh, points):
    """The share of the rays from the origin to the points whose first hit is a front face."""
    corners = mesh.vertices[mesh.faces.T]
    sides = np.cross(corners, np.roll(corners, 1, axis=0))
    heights, fronts = dots(mesh.area_vectors, corners[0]), []
    for ray in np.random.default_rng(0).permutation(points)[:300]:
        hit = np.flatnonzero((sides @ ray * heights < 0).all(axis=0))
        ranges = heights[hit] / (mesh.area_vectors[hit] @ ray)
        fronts.append(len(hit) > 0 and heights[hit[ranges.argmin()]] < 0)
    return np.mean(fronts)


def facing(mesh, viewpoint):
    return np.mean(dots(mesh.area_vectors, viewpoint - mesh.vertices[mesh.faces[:, 0]]) > 0)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_a_lidars_rings_become_a_road_and_walls_that_face_it(jitter):
    points = sweep()
    mesh = Surface(trim=True).predict(
        points + np.random.default_rng(1).normal(0, jitter, points.shape)
    )
    assert mesh.viewpoint.tolist() == [0, 0, 0]
    assert facing(mesh, np.zeros(3)) > 0.995
    x, y, z = mesh.vertices[mesh.faces].mean(axis=1).T
    # Behind the sensor, the road is whole from the nearest ring to the farthest.
    near, far = HEIGHT / np.tan(np.radians([15, 3]))
    assert mesh.face_areas[y < 0].sum() == pytest.approx(np.pi / 2 * (far**2 - near**2), rel=0.15)
    assert np.abs(z[y < 0] + HEIGHT).max() < 0.05
    # Nothing joins the board to the wall behind it, or covers the blind spot.
    assert not np.any((y > 6.5) & (y < 11.5) & (z > -1))
    assert np.hypot(x, y).min() > 5.9


def test_a_viewpoint_comes_from_the_cloud_or_from_a_flag(tmp_path, cli):
    station = np.array([-500_000.5, 5_000_000, 30])
    points = sweep(1) @ rotation(pitch=0.3, yaw=1) + station
    mesh = Surface(trim=True).predict(PointCloud(positions=points, viewpoint=station))
    assert facing(mesh, station) > 0.995
    assert mesh.distance < 0.01
    np.savetxt(tmp_path / "a.txt", np.c_[points[:, 2], points[:, :2]])
    command = "surface", tmp_path / "a.txt", "-o", tmp_path / "a.ply", "--trim", "--json"
    printed = cli(*command, "--viewpoint=-500000.5,5000000,30", "--columns", "2,3,1")[1]
    assert json.loads(printed)["viewpoint"] == station.tolist()
    assert json.loads(printed)["area"] == pytest.approx(mesh.area, rel=0.01)
    status, _, said = cli(*command, "--viewpoint", "1,2")
    assert (status, "three numbers" in said) == (2, True)


def test_a_room_from_two_stations_faces_in_if_trimmed_and_keeps_its_volume_if_not():
    tripods = np.array([[2, 1.5, 1.4], [6, 3, 1.4]])
    scans = [room(tripod=tripod, step_deg=3) for tripod in tripods]
    stations = tripods.repeat(len(scans[0]), axis=0)
    cloud = PointCloud(positions=np.vstack(scans) + stations, viewpoint=stations)
    assert facing(Surface(trim=True, cell=0.08).predict(cloud), tripods[0]) > 0.98
    assert Surface(cell=0.08).predict(cloud).signed_volume() == pytest.approx(112, rel=0.03)


def test_a_viewpoint_that_cannot_see_everything_leaves_an_object_whole():
    mesh = Surface(trim=True, cell=0.05, viewpoint=(0, 0, 2)).predict(ball())
    assert mesh.volume == pytest.approx(BALL, rel=0.01)


def test_a_viewpoint_tells_a_bowl_from_a_dome():
    half = ball()[ball()[:, 0] > 0.5]
    for sign in 1, -1:
        mesh = Surface(trim=True, cell=0.04, viewpoint=(9 * sign, 0, 0)).predict(half)
        assert sign * mesh.area_vectors[:, 0].sum() == pytest.approx(0.75 * np.pi, rel=0.15)


@pytest.mark.parametrize(
    "points",
    [
        ball(),
        ball() + np.array([0, 0, 1]),
        ball() + np.array([0.6, 0, 0]),
        ball() / np.abs(ball()).max(axis=1, keepdims=True),
        ring(),
        rings(24, (1, 1, 0.4)),
        stockpile(5000)[0] + [0, 0, 2],
    ],
    ids=["ball", "ball on it", "off centre", "cube", "torus", "rings", "terrain"],
)
def test_an_object_near_the_origin_is_not_taken_for_a_scan(points):
    assert not scanned_from_origin(PointCloud(positions=points))


def test_a_scan_keeps_its_colours_within_a_limit_on_faces():
    points = np.vstack([room(step_deg=2), np.zeros((50, 3))])
    colours = np.uint8(127.5 + 127 * unit(points))
    mesh = Surface(trim=True, max_faces=3000).predict(PointCloud(positions=points, colours=colours))
    assert 2900 < len(mesh.faces) <= 3000
    assert mesh.area == pytest.approx(2 * (8 * 5 + 13 * 2.8) - 2, rel=0.05)
    assert np.median(np.abs(mesh.colours - (127.5 + 127 * unit(mesh.vertices)))) < 5


@pytest.mark.parametrize("axes", [[0, 1, 2], [2, 0, 1]], ids=["ground", "wall"])
@pytest.mark.parametrize("wave", [0, 0.1])
def test_scan_lines_far_apart_become_one_sheet(axes, wave):
    x, y = np.mgrid[-1:1:1000j, -1:1:12j].reshape(2, -1)
    points = np.c_[x, y, wave * np.sin(3 * x)] + np.random.default_rng(0).normal(
        0, 0.002, (len(x), 3)
    )
    mesh = Surface(trim=True).predict(points[:, axes])
    slopes = 3 * wave * np.cos(3 * x)
    assert mesh.parts == 1
    assert mesh.area == pytest.approx(4 * np.hypot(1, slopes).mean(), rel=0.03)
    assert lengths(mesh.area_vectors.sum(axis=0)) == pytest.approx(4, rel=0.03)


def test_a_single_profile_is_no_surface():
    with pytest.raises(TheodoliteError, match="on a plane"):
        Surface(trim=True, viewpoint=(0, 0, 0)).predict(rings(1, (2, 3, 0)))


def test_rings_far_apart_become_one_ball():
    mesh = Surface(trim=True, cell=0.04).predict(rings(20))
    assert (mesh.parts, mesh.volume) == (1, pytest.approx(BALL, rel=0.01))


def test_the_coils_of_a_spring_are_not_taken_for_scan_lines():
    turn, around = np.random.default_rng(0).uniform(0, [[8 * np.pi], [2 * np.pi]], (2, 20_000))

    def spring(tube):
        reach = 1 + tube * np.cos(around)
        return np.c_[
            reach * np.cos(turn), reach * np.sin(turn), 0.06 * turn + tube * np.sin(around)
        ]

    assert line_gap(spring(0.02)) is None
    assert line_gap(spring(0)) == pytest.approx(0.12 * np.pi, rel=0.2)


def test_a_mesh_that_misses_most_of_its_points_is_named():
    # A road up to the horizon, and hills 3 km away: no single grid can hold both.
    u, v = np.mgrid[-0.8:0.8:160j, -0.1:0.3:60j].reshape(2, -1)
    points = np.c_[u, v, np.ones(len(u))] * (1.6 / v.clip(5e-4))[:, None]
    with pytest.warns(TheodoliteWarning, match="misses much of the cloud"):
        assert Surface(cell=100).predict(points).missed > 0.5
    assert Surface(trim=True).predict(points).missed < 0.1


def test_a_heap_beside_a_larger_pit_gives_cut_and_fill():
    mesh = Surface(ground=True, cell=0.1).predict(PointCloud(positions=site(), up="z"))
    assert mesh.volume == mesh.cut == pytest.approx(HEAP, rel=0.03)
    assert mesh.fill == pytest.approx(PIT, rel=0.03)
    assert mesh.vertices[:, 2].min() == pytest.approx(0, abs=0.01)
    assert all(words in mesh.summary() for words in ("cut", "above", "fill", "below"))


def test_a_pit_with_a_wide_flat_floor_is_not_taken_for_the_ground():
    x, y = np.random.default_rng(0).uniform(-10, 10, (2, 8000))
    points = np.c_[x, y, -(8.5 - np.maximum(abs(x), abs(y))).clip(0, 1)]
    with pytest.warns(TheodoliteWarning, match="a pit below"):
        mesh = Surface(ground=True, cell=0.15, up="z").predict(points)
    assert (mesh.cut, mesh.fill) == (0, pytest.approx((17**3 - 15**3) / 6, rel=0.03))


def test_a_guess_that_up_is_down_is_said_and_a_viewpoint_settles_it():
    points = site()[:3000]
    with pytest.warns(TheodoliteWarning, match="--up z"):
        assert Surface(ground=True, cell=0.2).predict(points).cut == pytest.approx(PIT, rel=0.05)
    mesh = Surface(ground=True, cell=0.2, viewpoint=(0, 0, 50)).predict(points)
    assert mesh.fill == pytest.approx(PIT, rel=0.05)
    with pytest.raises(TheodoliteError, match="choose z or -y"):
        Surface(up="x")


def test_a_real_rooms_faces_turn_to_its_scanner(reference):
    path = reference / "data/surface/scans/room_scan1.pcd"
    assert front_share(Surface(trim=True).predict(path), read_cloud(path).positions) > 0.9


def test_a_real_street_is_meshed_near_its_cloud(reference):
    folder = reference / "data/calibration/street"
    stereo = Stereo(calibration=folder / "calib.txt")
    cloud = stereo.predict(folder / "left.png", folder / "right.png").points.select(np.s_[::7])
    mesh = Surface(trim=True).predict(cloud)
    assert mesh.distance < 0.1
    assert front_share(mesh, cloud.positions) > 0.9
