"""Feet, hands, faces and other skeletons, in each output format."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from theodolite.tasks.pose.drawing import draw_keypoints, draw_skeletons
from theodolite.tasks.pose.result import People, PoseResult
from theodolite.tasks.pose.skeleton import COCO, WITH_FEET, Skeleton
from theodolite.tasks.pose.whole_body import HALPE, WHOLE_BODY

MOUSE = Skeleton(names=("nose", "back", "tail"), limbs=((1, 2),), sigmas=(0.1,) * 3)


def result(skeleton, **points):
    """One person. Without `points`, keypoint k is at (k + 1, 2k + 2); with them, only they show."""
    keypoints = np.float32([[k + 1, 2 * k + 2, not points] for k in range(len(skeleton))])
    for name, point in points.items():
        keypoints[skeleton.names.index(name)] = *point, 1
    people = People.of(keypoints[None], skeleton, scores=np.ones(1), boxes=np.zeros((1, 4)))
    return PoseResult(**vars(people), image=np.zeros((512, 512, 3), np.uint8))


def indices(values):
    """Which of the skeleton's keypoints a flat list holds."""
    return [x - 1 for x in values[::3]]


@pytest.mark.parametrize(
    ("skeleton", "feet"),
    [
        (COCO, [-1] * 6),
        (WITH_FEET, [17, 18, 19, 20, 21, 22]),
        (WHOLE_BODY, [17, 18, 19, 20, 21, 22]),
        (HALPE, [20, 22, 24, 21, 23, 25]),
    ],
)
def test_body_25_has_the_left_toes_and_heel_and_then_the_right(skeleton, feet):
    [person] = result(skeleton).to_openpose(joints=25)["people"]

    assert indices(person["pose_keypoints_2d"])[19:] == feet
    assert bool(person["face_keypoints_2d"]) == (skeleton == WHOLE_BODY)


def test_openposes_json_gets_hands_and_a_face_with_pupils():
    [person] = result(WHOLE_BODY).to_openpose()["people"]

    assert indices(person["face_keypoints_2d"]) == [*range(23, 91), 2, 1]
    assert indices(person["hand_left_keypoints_2d"]) == [*range(91, 112)]
    assert indices(person["hand_right_keypoints_2d"]) == [*range(112, 133)]


def test_openposes_json_has_zeros_for_what_is_not_visible():
    [person] = result(WHOLE_BODY, left_heel=(5, 6)).to_openpose(joints=25)["people"]

    assert person["pose_keypoints_2d"] == [0] * 63 + [5, 6, 1] + [0] * 9
    assert person["hand_left_keypoints_2d"] == [0] * 63


def test_coco_results_keep_17_joints_and_list_the_other_parts_apart():
    [person] = result(WHOLE_BODY).to_coco()

    parts = "keypoints", "foot_kpts", "face_kpts", "lefthand_kpts", "righthand_kpts"
    assert [len(person[part]) // 3 for part in parts] == [17, 6, 68, 21, 21]
    assert [index for part in parts for index in indices(person[part])] == [*range(133)]
    assert not any(key.endswith("_kpts") for key in result(COCO).to_coco()[0])


def test_our_json_names_every_keypoint():
    [person] = result(HALPE).to_dict()["people"]

    assert len(person["joints"]) == 26
    assert person["joints"]["neck"] == [19, 38, 1]


def test_another_skeleton_is_written_whole():
    mouse = result(MOUSE)

    assert indices(mouse.to_coco()[0]["keypoints"]) == [0, 1, 2]
    assert indices(mouse.to_openpose()["people"][0]["pose_keypoints_2d"]) == [0, 1, 2]
    assert [*mouse.to_dict()["people"][0]["joints"]] == ["nose", "back", "tail"]


@pytest.mark.parametrize("draw", [PoseResult.picture, PoseResult.controlnet])
def test_another_skeleton_is_drawn_by_its_own_limbs(draw):
    drawn = draw(result(MOUSE, nose=(100, 100), back=(300, 100), tail=(300, 300))).any(2)

    assert [drawn[100, 100], drawn[100, 200], drawn[200, 300]] == [True, False, True]


@pytest.mark.parametrize("skeleton", [WITH_FEET, HALPE, WHOLE_BODY])
def test_feet_are_drawn_in_the_overlay_but_not_for_controlnet(skeleton):
    foot = result(skeleton, left_ankle=(100, 100), left_big_toe=(200, 100), left_heel=(100, 200))

    assert foot.picture()[[100, 150], [150, 100]].any(1).all()
    assert not foot.controlnet()[[100, 150], [150, 100]].any()


def test_the_body_looks_the_same_with_any_skeleton():
    joints = np.random.default_rng(0).uniform(1, 100, (2, 17, 3))
    image, ids = np.full((100, 100, 3), 90, np.uint8), np.arange(2)

    drawn = draw_keypoints(image, COCO.select(joints, WHOLE_BODY.names), WHOLE_BODY, ids=ids)

    assert_array_equal(drawn, draw_skeletons(image, joints, ids=ids))


def test_controlnet_gets_hands_and_faces_in_its_colours():
    hand = {"right_hand_root": (100, 100), "right_thumb1": (200, 100)}
    person = result(WHOLE_BODY, **hand, right_middle_finger1=(100, 200), face_30=(300, 300))

    drawn = person.controlnet()

    assert_allclose(drawn[100, 150], [255, 0, 0])  # The first of 20 hues.
    assert_allclose(drawn[150, 100], [0, 255, 102])  # The ninth.
    assert_allclose(drawn[100, 100], [0, 0, 255])
    assert_allclose(drawn[300, 300], [255, 255, 255])
    assert person.picture()[[100, 300], [150, 300]].any(1).all()
