"""Tracking and the choice of people. A stand-in takes each coloured block for a person."""

import cv2
import numpy as np
import pytest
from skimage import data

from tests.files import save_video
from theodolite import Pose, TheodoliteError
from theodolite.io.video import Video
from theodolite.tasks.pose import loading
from theodolite.tasks.pose.body.decoder import decode_people
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import COCO
from theodolite.tasks.pose.top_down.runner import TopDownRunner
from theodolite.tasks.pose.tracking import buffer

RED, GREEN, BLUE = range(3)
SHAPE = np.column_stack(
    [
        [0, *np.outer([0.02, 0.04, 0.1, 0.12, 0.12, 0.06, 0.06, 0.06], [1, -1]).flat],
        [0.07, *np.repeat([0.06, 0.07, 0.19, 0.36, 0.5, 0.49, 0.72, 0.95], 2)],
    ]
)
"""COCO's joints, in heights from the top of a block's middle."""


class Blocks:
    """Counts its work. The person in a box is the colour that fills most of it."""

    skeleton, searches, crops = COCO, 0, 0

    def detect(self, image):
        self.searches += 1
        boxes = [
            self.bounds(image, colour) for colour in range(3) if image[..., colour].max() > 128
        ]
        return np.float32(boxes).reshape(-1, 4), np.ones(len(boxes), np.float32)

    def bounds(self, image, colour):
        x, y, width, height = cv2.boundingRect(np.uint8(image[..., colour] > 128))
        return x, y, x + width, y + height

    def __call__(self, image, boxes):
        self.crops += len(boxes)
        joints = np.zeros((len(boxes), 17, 3), np.float32)
        for person, (left, top, right, bottom) in zip(joints, boxes.astype(int), strict=True):
            counts = (image[top:bottom, left:right] > 128).sum((0, 1))
            if counts.max() > 0.2 * (right - left) * (bottom - top):
                left, top, right, bottom = self.bounds(image, counts.argmax())
                person[:, :2] = SHAPE * (bottom - top) + [(left + right) / 2, top]
                person[:, 2] = 0.9
        return People(joints=joints, scores=joints[:, 0, 2], boxes=np.float32(boxes))


@pytest.fixture
def blocks(monkeypatch):
    blocks = Blocks()
    monkeypatch.setattr(loading, "load_runner", lambda *_: TopDownRunner(blocks, blocks.detect))
    return blocks


def scene(*people):
    """Draw people, each (colour, x of the middle, height), from the back to the front."""
    image = np.zeros((120, 480, 3), np.uint8)
    for colour, x, height in people:
        image[10 : 10 + height, x - height // 6 : x + height // 6] = 255 * np.eye(3)[colour]
    return image


def noses(result):
    return dict(zip(result.ids.tolist(), result.joints[:, 0, 0].tolist(), strict=True))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("turn_back", [False, True])
def test_two_people_who_meet_keep_their_ids_whether_they_pass_or_turn_back(blocks, turn_back, live):
    offsets = [*range(60, 0, -5), 0, 0, 0, *(np.arange(5, 80, 5) * (1 if turn_back else -1))]
    frames = [scene((RED, 240 - offset, 60), (BLUE, 240 + offset, 60)) for offset in offsets]
    results = [*Pose().track(iter(frames) if live else frames)]
    red, blue = sorted(noses(results[0]), key=noses(results[0]).get)
    assert noses(results[-1]) == {red: 240 - offsets[-1], blue: 240 + offsets[-1]}


def test_a_sprinter_who_turns_at_15_frames_a_second_is_one_track(blocks):
    xs = [*range(20, 420, 36), *range(380, 20, -36)]  # Each step is twice the body's width.
    results = Pose().track((scene((RED, x, 54)) for x in xs), rate=15)
    assert [noses(result) for result in results] == [{0: x} for x in xs]
    assert blocks.searches <= 5


def test_a_stranger_in_the_place_of_someone_who_left_gets_a_new_id(blocks):
    frames = [scene((RED, 100, 60))] * 3 + [scene()] * 3 + [scene((GREEN, 100, 60))] * 12
    assert noses([*Pose().track(frames)][-1]) == {1: 100}


def test_a_still_scene_is_rarely_searched_and_a_newcomer_is_found_soon(blocks):
    frames = [scene((RED, 100, 60))] * 40 + [scene((RED, 100, 60), (GREEN, 300, 60))] * 15
    counts = [len(result) for result in Pose().track(iter(frames))]
    assert (counts, blocks.searches) == ([1] * 40 + [2] * 15, 2)


def test_in_a_file_a_newcomer_is_traced_back_to_their_first_frame(blocks):
    frames = [scene((RED, 100, 60))] * 4 + [scene((RED, 100, 60), (GREEN, 300, 60))] * 20
    assert [len(result) for result in Pose().track(iter(frames))].index(2) == 15
    assert [len(result) for result in Pose().track(frames)] == [1] * 4 + [2] * 20


def test_nobody_is_traced_back_across_a_cut(monkeypatch):
    blocks, night = Blocks(), scene((RED, 100, 60))
    runner = TopDownRunner(blocks, lambda image: blocks.detect(image * (image.min() == 0)))
    monkeypatch.setattr(loading, "load_runner", lambda *_: runner)
    fog = np.maximum(night, 100)  # The detector sees nobody in it.
    counts = [len(result) for result in Pose().track([fog] * 3 + [night] * 3)]
    assert counts == [0, 0, 0, 1, 1, 1]


def test_max_people_follows_only_the_subject_until_a_larger_one_comes(blocks):
    two = [(RED, 100, 42), (GREEN, 200, 54)]
    frames = [scene(*two)] * 50 + [scene(*two, (BLUE, 300, 102))] * 12
    assert Pose(max_people=1).predict(frames[0]).joints[:, 0, 0].tolist() == [200]
    blocks.searches = blocks.crops = 0
    results = [*Pose(max_people=1).track(iter(frames))]
    assert [noses(result) for result in results] == [{0: 200}] * 60 + [{1: 300}] * 2
    assert (blocks.searches, blocks.crops < 70) == (2, True)


def test_stray_joints_and_low_scores_are_left_out_unless_asked_for(monkeypatch):
    joints = np.ones((3, 17, 3), np.float32)
    joints[1, 2:, 2] = 0
    people = People(joints=joints, scores=np.array([0.8, 0.5, 0.05]), boxes=np.ones((3, 4)))
    monkeypatch.setattr(loading, "load_runner", lambda *_: lambda _: people)
    limits = {}, {"min_score": 0}, {"min_score": 0.01}, {"min_score": 0.9}
    kept = [Pose(**limit).predict(scene()).scores.tolist() for limit in limits]
    assert kept == [[0.8], [0.8, 0.5, 0.05], [0.8, 0.05], []]
    for limit in {"min_score": 50}, {"min_score": np.nan}, {"max_people": 0}:
        with pytest.raises(TheodoliteError, match="give"):
            Pose(**limit)


def test_a_one_stage_model_is_tracked(monkeypatch):
    blocks = Blocks()

    def one_stage(image):
        return blocks(image, blocks.detect(image)[0])

    one_stage.skeleton = COCO
    monkeypatch.setattr(loading, "load_runner", lambda *_: one_stage)
    frames = [scene((RED, 100 + 20 * t, 60), (BLUE, 300 - 20 * t, 60)) for t in range(10)]
    assert noses([*Pose().track(frames)][-1]) == {0: 280, 1: 120}


def test_large_frames_are_held_back_only_as_far_as_memory_allows(blocks, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_BYTES", 6 * scene().nbytes)
    tracker = Pose().buffered_tracker(lookahead_s=100)
    returned = np.cumsum([len(tracker.push(scene((RED, 100, 60)))) for _ in range(30)])
    assert (np.arange(1, 31) - returned).max() == 5
    assert returned[-1] + len(tracker.flush()) == 30


def test_controlnet_skeletons_become_a_video(cli, blocks, tmp_path):
    clip = save_video(tmp_path / "clip.mp4", [scene((RED, 100, 90), (BLUE, 300, 60))] * 3)
    arguments = "--format", "controlnet", "--max-people", 1, "--min-score", 0.5
    assert cli("pose", clip, "-o", tmp_path / "bones.mp4", *arguments)[0] == 0
    lit = np.array([*Video(tmp_path / "bones.mp4")]).max(3) > 40
    assert lit[:, 10:100, 80:120].mean((1, 2)).min() > 0.1
    assert (len(lit), lit[..., 130:].any()) == (3, False)


@pytest.mark.parametrize("turns", [1, 2])
def test_the_shipped_weights_read_a_person_who_lies_or_is_upside_down(turns):
    pose, photo = Pose(), np.dstack([data.camera()] * 3)
    corners = np.array([[0, 60], [290, 511]])
    [upright] = pose.predict(photo, boxes=corners.ravel()).joints

    def turned(points):
        for _ in range(turns):
            points = np.column_stack([points[:, 1], 511 - points[:, 0]])
        return points

    box = np.sort(turned(corners), axis=0).ravel()
    [found] = pose.predict(np.rot90(photo, turns).copy(), boxes=box).joints
    sure = upright[:, 2] > 0.5
    assert sure.sum() >= 5
    errors = np.linalg.norm(found[:, :2] - turned(upright[:, :2]), axis=1)
    assert np.mean(errors[sure] < 30) >= 0.8


class Biased(Blocks):
    """Gives peaks, all of which are 2 pixels too far to the right."""

    def __call__(self, image, boxes):
        people = super().__call__(image, boxes)
        peaks = np.zeros((len(boxes), 17, 3, 3), np.float32)
        peaks[:, :, 0] = people.joints + np.float32([2, 0, 0])
        return decode_people(peaks, COCO, scores=people.scores, boxes=people.boxes)


@pytest.mark.parametrize(
    ("estimator", "precise", "error"), [(Biased, False, 2), (Biased, True, 0), (Blocks, True, 0)]
)
def test_the_mirror_image_cancels_a_bias_to_one_side(monkeypatch, estimator, precise, error):
    runner = TopDownRunner(estimator(), Blocks().detect)
    monkeypatch.setattr(loading, "load_runner", lambda *_: runner)
    frames = (scene((RED, x, 60)) for x in range(100, 112, 2))
    *_, last = Pose(precise=precise).track(frames)
    left, right = last.joints[0, [11, 12], 0]
    assert (left + right) / 2 == pytest.approx(110 + error, abs=0.6)
    assert left > right


class Imaginative(Blocks):
    """Fills any box with a faint person."""

    def __call__(self, image, boxes):
        joints = np.full((len(boxes), 17, 3), 0.4, np.float32)
        for person, (left, top, right, bottom) in zip(joints, boxes, strict=True):
            person[:, :2] = SHAPE * (bottom - top) + [(left + right) / 2, top]
        return People(joints=joints, scores=joints[:, 0, 2], boxes=np.float32(boxes))


def test_a_faint_person_does_not_grow_with_their_crop(monkeypatch):
    runner = TopDownRunner(Imaginative(), Blocks().detect)
    monkeypatch.setattr(loading, "load_runner", lambda *_: runner)
    results = [*Pose().track(scene((RED, 100, 60)) for _ in range(12))]
    heights = [np.ptp(result.joints[0, :, 1]) for result in results]
    assert max(heights) < 1.3 * heights[0]
    assert [result.ids.tolist() for result in results] == [[0]] * 12
