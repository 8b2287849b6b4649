import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from theodolite.synthetic.people.figure import random_body
from theodolite.synthetic.people.postures import Posture, random_posture, rotation_deg
from theodolite.tasks.pose.data.rendered_people import render_person

BONES = np.array([[5, 7], [6, 8], [7, 9], [8, 10], [11, 13], [12, 14], [13, 15], [14, 16], [3, 4]])


@pytest.fixture(scope="module")
def body():
    return random_body(np.random.default_rng(0))


def joints_when(body, **changes):
    turns = dict.fromkeys(random_posture(np.random.default_rng(0)).rotations, np.eye(3)) | changes
    return body.joints(body.motions(Posture(activity="", rotations=turns, grips={"l": 0, "r": 0})))


def test_at_attention_the_limbs_hang_straight_and_left_is_plus_x(body):
    joints = joints_when(body)

    limbs = joints[BONES[:8, 1]] - joints[BONES[:8, 0]]
    np.testing.assert_allclose(limbs[:, [0, 2]], 0, atol=0.012)
    assert (limbs[:, 1] < -0.1).all()
    assert (joints[1::2, 0] > 0.01).all()
    np.testing.assert_allclose(joints[1::2] * [-1, 1, 1], joints[2::2], atol=0.005)


def test_an_elbow_bends_forwards(body):
    joints = joints_when(body, lowerarm_r=rotation_deg(-90, 0, 0))

    forearm = joints[10] - joints[8]
    np.testing.assert_allclose(forearm / np.linalg.norm(forearm), [0, 0, 1], atol=1e-4)


def test_postures_move_the_joints_and_stretch_no_bone(body):
    rng = np.random.default_rng(1)
    joints = np.array([body.joints(body.motions(random_posture(rng))) for _ in range(20)])

    lengths = np.linalg.norm(joints[:, BONES[:, 0]] - joints[:, BONES[:, 1]], axis=2)
    assert np.ptp(lengths, axis=0).max() < 0.015
    assert joints[:, 9].std(0).min() > 0.08


@pytest.mark.parametrize("seed", range(4))
def test_a_rendered_persons_joints_lie_on_the_person(seed):
    person = render_person(np.random.default_rng(seed))

    x, y = person.joints[:, :2].round().astype(int).T
    assert distance_transform_edt(person.image[..., 3] < 128)[y, x].max() <= 2
    assert person.area < 0.6 * person.image[..., 3].size
    assert (person.image[..., :3] <= person.image[..., 3:]).all()
