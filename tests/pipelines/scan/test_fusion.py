import numpy as np
import pytest

from tests.pipelines.scan.sequences import scan_of, tabletop
from theodolite import Camera, Scan, TheodoliteError, TheodoliteWarning
from theodolite.geometry import se3
from theodolite.pipelines.scan.fusion import tsdf

CAMERA = Camera(fx=150, fy=140, cx=83, cy=57, size=(120, 160))


def wall(metres=2.0):
    return np.full(CAMERA.size, metres, np.float32)


def fused(depths, pose=None, **settings):
    scan = Scan(intrinsics=CAMERA, **settings)
    for depth in depths:
        scan.add(None, depth, pose=np.eye(4) if pose is None else pose)
    return scan.result()


def test_one_frame_of_a_slanted_plane_gives_that_plane_with_its_colours():
    normal = np.array([0.3, -0.4, -1]) / np.linalg.norm([0.3, -0.4, -1])
    colour = np.zeros((120, 160, 3), np.uint8)
    colour[:, :83, 0] = colour[:, 83:, 2] = 250
    scan = Scan(intrinsics=CAMERA)
    scan.add(colour, -1.5 / (CAMERA.unproject(wall(1)) @ normal), pose=np.eye(4))
    result = scan.result()

    points = result.points
    assert np.abs(points.positions @ normal + 1.5).max() < 0.001
    assert (points.normals @ normal).min() > 0.99
    assert np.abs(points.colours[points.positions[:, 0] < -0.1] - [250, 0, 0]).max() < 10
    assert np.abs(points.colours[points.positions[:, 0] > 0.1] - [0, 0, 250]).max() < 10
    assert result.mesh.parts == 1


@pytest.mark.parametrize("present", [0, 11])
def test_what_moved_is_carved_away_whether_it_left_or_arrived(present):
    depths = [wall() for _ in range(12)]
    depths[present][40:80, 60:100] = 1.5
    assert fused(depths[present : present + 1]).mesh.vertices[:, 2].min() < 1.51
    assert fused(depths).mesh.vertices[:, 2].min() > 1.99


def test_a_near_view_outweighs_a_far_one():
    scan, far = Scan(intrinsics=CAMERA, cell=0.02), se3.compose(np.eye(3), np.array([0, 0, -3]))
    scan.add(None, wall(1), pose=np.eye(4))
    scan.add(None, wall(4.03), pose=far)
    vertices = scan.result().mesh.vertices
    assert vertices[np.abs(vertices[:, :2]).max(axis=1) < 0.2, 2] == pytest.approx(1, abs=0.003)


def test_poses_in_map_coordinates_keep_their_precision():
    place = np.array([500_000.25, 4_000_000.5, 30])
    vertices = fused([wall()], se3.compose(np.eye(3), place)).mesh.vertices - place
    assert vertices[:, 2] == pytest.approx(2, abs=1e-3)
    assert np.ptp(vertices[:, 0]) == pytest.approx(2 * 160 / 150, abs=0.06)


def test_max_depth_and_cell_are_obeyed():
    depth = wall()
    depth[:, 80:] = 3
    result = fused([depth], max_depth=2.5, cell=0.03)
    assert result.mesh.vertices[:, 2].max() < 2.1
    assert len(result.mesh.faces) == pytest.approx(2 * result.mesh.area / 0.03**2, rel=0.05)
    with pytest.raises(TheodoliteError, match="no surface was found within 1 m"):
        fused([depth], max_depth=1)


def test_a_scan_too_large_for_memory_gets_larger_cells(monkeypatch):
    monkeypatch.setattr(tsdf, "MAX_BLOCKS", 100)
    with pytest.warns(TheodoliteWarning, match="too large for cells of 0.01 m"):
        result = fused([wall()], cell=0.01)
    assert result.cell > 0.02
    assert result.mesh.area == pytest.approx(4 * 160 * 120 / (150 * 140), rel=0.15)


def test_a_closed_object_has_its_volume_to_three_percent():
    sequence, frames = tabletop()
    result = scan_of(frames, sequence.camera, closed=True).result()
    assert result.mesh.closed
    assert result.volume == pytest.approx(sequence.volume, rel=0.03)


def test_a_scan_that_cannot_be_closed_is_kept_open():
    with pytest.warns(TheodoliteWarning, match="left open: the camera did not go around"):
        result = fused([wall()], closed=True)
    assert result.volume is None
    assert result.mesh.area > 3
