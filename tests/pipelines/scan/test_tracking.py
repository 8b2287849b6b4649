from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.pipelines.scan.sequences import position_errors, room, scan_of, tabletop
from theodolite import Rig, Scan, TheodoliteWarning
from theodolite.geometry import se3
from theodolite.pipelines.scan.colour_alignment import find_colour_offset
from theodolite.pipelines.scan.preprocess import DepthCamera
from theodolite.pipelines.scan.store import FrameStore
from theodolite.pipelines.scan.tracking.pose_graph import Edge, PoseGraph
from theodolite.pipelines.scan.tracking.pyramid import Pyramid
from theodolite.pipelines.scan.tracking.tracker import Tracker
from theodolite.synthetic.photography import develop

pytestmark = pytest.mark.filterwarnings("error::theodolite.TheodoliteWarning")


def test_a_loop_closes_and_lengths_are_right_to_one_percent():
    sequence, frames = room()
    result = scan_of(frames, sequence.camera).result()

    errors = position_errors(result.poses, sequence.poses)
    assert result.loop_closures > 0
    assert errors.max() < 0.04
    assert errors[-1] < 0.01
    lengths = [pdist(poses[:, :3, 3]).sum() for poses in (result.poses, sequence.poses)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.01)
    # The floor is at y = 0, and its faces point up, towards the cameras.
    world = se3.apply(sequence.poses[0], result.mesh.vertices)
    floor = np.abs(world[:, 1]) < 0.05
    normals = result.mesh.vertex_normals[floor] @ sequence.poses[0, :3, :3].T
    assert floor.mean() > 0.1
    assert np.median(normals[:, 1]) > 0.9


def test_depth_alone_is_tracked_and_each_frame_gets_its_pose_at_once():
    sequence, frames = tabletop()
    scan = Scan(intrinsics=sequence.camera)
    poses = [scan.add(None, depth).world_from_camera for _, depth in frames[:8]]

    assert position_errors(np.array(poses), sequence.poses[:8]).max() < 0.01
    assert scan.mesh().colours is None


def test_revisiting_a_place_adds_no_keyframes():
    sequence, frames = room()
    camera, tracker, counts = DepthCamera(sequence.camera, None), Tracker(FrameStore()), []
    for order in range(6), range(5, -1, -1), range(6):
        for number in order:
            image = camera.read(*frames[number])
            tracker.track(image, Pyramid(image))
        counts.append(len(tracker.map.keyframes))
    assert counts[0] == counts[2] > 1


def test_it_finds_its_place_again_after_a_jump_and_a_blind_frame():
    sequence, frames = room()
    order = [*range(14), 2, 3, 4]
    blind = frames[0][0], np.zeros_like(frames[0][1])
    scan = scan_of([frames[number] for number in order[:14]], sequence.camera)
    assert scan.add(*blind) is None
    assert [scan.add(*frames[number]).part for number in order[14:]] == [0, 0, 0]

    with pytest.warns(TheodoliteWarning, match="no pose for frame 14: almost no depth"):
        result = scan.result()
    assert 14 not in result.times
    assert position_errors(result.poses, sequence.poses[order]).max() < 0.04


def test_unconnected_stretches_are_kept_apart(tmp_path):
    sequence, frames = room()
    scan = scan_of(frames[:6] + frames[20:25] + tabletop()[1][:1], sequence.camera)
    with pytest.warns(TheodoliteWarning) as caught:
        result = scan.result()
    result.save(tmp_path)

    assert "5 frames (6, 7, 8, 9, 10) could not be joined" in str(caught[-1].message)
    assert list(result.untracked) == ["11"]
    assert position_errors(result.parts[0].poses, sequence.poses[20:25]).max() < 0.03
    assert np.loadtxt(tmp_path / "parts/1/trajectory.txt")[:, 0].tolist() == [6, 7, 8, 9, 10]
    replace(result, parts=()).save(tmp_path)
    assert not (tmp_path / "parts").exists()


def test_a_blank_wall_gets_no_pose():
    sequence, frames = room()
    wall = np.full_like(frames[0][0], 180), np.full_like(frames[0][1], 1500)
    scan = scan_of(frames[:2], sequence.camera)
    assert scan.add(*wall) is None
    assert scan.add(*frames[2]).part == 0


def test_a_passer_by_does_not_drag_the_camera_or_stay_in_the_mesh():
    sequence, frames = room()
    frames = [(colour.copy(), depth.copy()) for colour, depth in frames[:10]]
    for step, (colour, depth) in enumerate(frames[2:9]):
        body = np.s_[30:, 40 + 8 * step : 80 + 8 * step]
        colour[body], depth[body] = frames[0][0][:90, :40], 900 - 60 * np.sin(np.arange(40) / 13)
    result = scan_of(frames, sequence.camera).result()

    assert position_errors(result.poses, sequence.poses[:10]).max() < 0.03
    assert np.linalg.norm(result.mesh.vertices - result.poses[5, :3, 3], axis=1).min() > 1.1


def test_colour_that_is_out_of_register_is_found_and_registered_colour_is_left():
    sequence, frames = room()
    camera, zoom = DepthCamera(sequence.camera, None), np.array([[0.9, 0, 11], [0, 0.9, 4]])
    images = [camera.read_unregistered(*frame) for frame in frames[::4]]
    moved = [
        replace(image, colour=cv2.warpAffine(image.colour, zoom, (160, 120))) for image in images
    ]

    offset = find_colour_offset(moved)
    assert find_colour_offset(images) is None
    assert offset.scale == pytest.approx(0.9, abs=0.01)
    before, after = (
        np.abs(image.colour.astype(int) - images[3].colour)[10:-10, 10:-10].mean()
        for image in (moved[3], offset.undo(moved[3]))
    )
    assert after < before / 3


def test_stereo_is_metric_despite_a_calibration_that_is_a_pixel_off():
    sequence = room()[0]
    camera, baseline = sequence.camera.resized((240, 320)), 0.15
    rig = Rig(focal_length=camera.fx, baseline=baseline, disparity_offset=-1)
    scan, truth = Scan(calibration=rig), []
    for step in range(8):
        pose = sequence.poses[12] @ se3.from_vector(np.array([0, -0.1, 0.25, 0, 0.2, 0]) * step)
        views = (
            sequence.scene.render(camera, eye, pose[:3, :3], sequence.lighting).light
            for eye in (pose[:3, 3], pose[:3, 3] + baseline * pose[:3, 0])
        )
        scan.add_stereo(*(develop(light, metered=0.3) for light in views))
        truth.append(pose)
    result = scan.result()

    assert result.disparity_offset == pytest.approx(1, abs=0.25)
    assert result.path_length == pytest.approx(7 * np.hypot(0.1, 0.25), rel=0.025)
    assert position_errors(result.poses, np.array(truth)).max() < 0.05


def test_the_pose_graph_closes_a_drifted_loop_and_drops_a_false_one():
    step = se3.from_vector(np.array([1, 0, 0, 0, 2 * np.pi / 20, 0]))
    drifting = step @ se3.from_vector(np.array([0, 0, 0, 0, 0.01, 0]))
    graph = PoseGraph()

    def connect(target, source, pose):
        information = 1e4 * np.eye(6)
        graph.connect(
            Edge(target=target, source=source, target_from_source=pose, information=information)
        )

    for node in range(20):
        if graph.add_node():
            connect(node - 1, node, drifting)
    for node in range(18):
        connect(node, node + 2, drifting @ drifting)
    connect(19, 0, step)
    connect(3, 13, np.eye(4))
    truth = np.array([np.linalg.matrix_power(step, node) for node in range(20)])
    before = position_errors(graph.poses, truth).max()
    graph.optimise()

    assert (3, 13) not in [(edge.target, edge.source) for edge in graph.edges]
    assert position_errors(graph.poses, truth).max() < before / 5
