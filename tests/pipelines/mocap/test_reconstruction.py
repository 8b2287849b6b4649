"""3D from keypoints that were projected from known walks, and then spoilt as networks do."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from tests.motions import LEGS, PLACES, bumped, cameras, save_toml, seen_by, swap, tracked, walker
from theodolite import MotionCapture, Rig, TheodoliteError, TheodoliteWarning
from theodolite.geometry import se3
from theodolite.tasks.pose.skeleton import WITH_FEET, Skeleton

pytestmark = pytest.mark.filterwarnings("error")

WALKER = walker()
OTHER = walker(start=(0.6, 1), heading_deg=183, period_s=1.0, phase=0.3)
Y_TO_Z = np.roll(np.eye(3), 1, axis=0)


@pytest.fixture
def capture(tmp_path):
    def run(views, group=None, *, toml=None, offsets=None, **settings):
        path = save_toml(tmp_path / "cameras.toml", group or cameras(), **toml or {})
        tracks = [tracked(view) if isinstance(view, np.ndarray) else view for view in views]
        capture = MotionCapture(calibration=path, **settings)
        return capture.from_tracks(tracks, offsets_frames=offsets)

    return run


def views_of(*people, group=None, **settings):
    return [seen_by(camera, people, **settings) for camera in group or cameras()]


def errors_mm(motion, person):
    return 1000 * np.linalg.norm(motion.points - person(motion.times_s), axis=-1)


@pytest.mark.parametrize(
    "lens", [{}, {"fisheye": True, "distortion": np.array([0.1, -0.05, 0, 0])}]
)
def test_exact_keypoints_give_exact_points(capture, lens):
    group = cameras(**lens)

    result = capture(views_of(WALKER, group=group), group)

    (motion,) = result.people
    assert motion.frames.tolist() == [*range(60)]
    assert errors_mm(motion, WALKER).max() < 0.05
    assert [(fit.offset_s, fit.used, fit.swapped) for fit in result.cameras] == [(0, 1, 0)] * 4
    assert max(fit.error_px for fit in result.cameras) < 0.01


def test_cameras_may_differ_in_start_rate_and_length(capture):
    settings = [(0, 30, 80), (7 / 30, 30, 60), (-1.013, 50, 190), (0.41, 25, 70)]
    views = [
        tracked(
            seen_by(camera, [WALKER], start_s=start, rate=rate, frames=count, noise_px=1), rate=rate
        )
        for camera, (start, rate, count) in zip(cameras(), settings, strict=True)
    ]

    result = capture(views)

    assert_allclose([fit.offset_s for fit in result.cameras], [s[0] for s in settings], atol=0.004)
    assert result.cameras[1].offset_frames == pytest.approx(7)
    assert result.people[0].frames.tolist() == [*range(80)]
    assert errors_mm(result.people[0], WALKER).mean() < 8


def test_the_results_outlast_a_short_first_video(capture):
    views = views_of(WALKER, start_s=-1, frames=90)
    views[0] = views[0][30:60]

    (motion,) = capture(views).people

    assert motion.frames.tolist() == [*range(-30, 60)]
    assert errors_mm(motion, WALKER).max() < 1


def test_two_cameras_are_enough_to_find_an_offset(capture):
    group = cameras(PLACES[:2])
    views = [seen_by(c, [WALKER], start_s=n * 7 / 30, noise_px=1) for n, c in enumerate(group)]

    assert capture(views, group).cameras[1].offset_frames == pytest.approx(7, abs=0.3)


def test_someone_who_stands_still_gives_no_offset(capture):
    still = walker(speed=0)

    result = capture(views_of(lambda times_s: still(0 * times_s), noise_px=3))

    assert [fit.offset_s for fit in result.cameras] == [0] * 4


def test_given_offsets_are_used_as_they_are(capture):
    result = capture(views_of(WALKER), offsets=[1, 1, 1.5, 1])

    assert [fit.offset_frames for fit in result.cameras] == pytest.approx([0, 0, 0.5, 0])


def test_the_reprojection_error_shows_the_noisy_camera(capture):
    views = views_of(WALKER, noise_px=0.5)
    views[2] = seen_by(cameras()[2], [WALKER], noise_px=4)

    errors = [fit.error_px for fit in capture(views).cameras]

    assert 2.5 < errors[2] < 5
    assert max(errors[:2] + errors[3:]) < 0.6 * errors[2]


def test_wild_keypoints_are_outvoted(capture):
    views, rng = np.stack(views_of(WALKER, noise_px=1)), np.random.default_rng(0)
    wild = rng.integers(0, 8, views.shape[1:4]) == np.arange(4)[:, None, None, None]
    views[wild, :2] += rng.normal(0, 80, (wild.sum(), 2))

    errors = errors_mm(capture(views).people[0], WALKER)

    assert errors.mean() < 9
    assert np.quantile(errors, 0.99) < 40


def test_left_and_right_are_mended_by_the_other_views(capture):
    views = views_of(WALKER, noise_px=1)
    swap(views[0])
    swap(views[1][10:25], LEGS)
    for view in views[2:]:  # For three frames, even the majority is wrong.
        swap(view[44:47], LEGS)

    result = capture(views)

    assert errors_mm(result.people[0], WALKER).max() < 30
    assert [fit.swapped for fit in result.cameras] == pytest.approx([1, 0.25, 0.05, 0.05], abs=0.03)


def test_a_joint_that_one_camera_saw_is_missing(capture):
    views, wrist = views_of(WALKER), WITH_FEET.names.index("left_wrist")
    for view in views[1:]:
        view[20:40, :, wrist, 2] = 0

    (motion,) = capture(views).people

    assert np.argwhere(np.isnan(motion.points[..., 0])).tolist() == [
        [n, wrist] for n in range(20, 40)
    ]
    assert not motion.filled.any()


def test_two_athletes_stay_apart_when_their_2d_tracks_are_mixed_up(capture):
    bystanders = [walker(start=place, speed=0, period_s=50) for place in ((-3, -1), (2.5, -2))]
    views = views_of(WALKER, OTHER, *bystanders, noise_px=2)
    views[0][:, 3], views[1][:, 2], views[2][:, 2:], views[3][:, 2:] = 0, 0, 0, 0
    views[1][25:35, 1] = 0
    ids = np.tile([0, 1, 2, 3], (60, 1))
    ids[30:, :2] = 1, 0
    tracks = [tracked(views[0], ids=ids), views[1], tracked(views[2], ids=ids[::-1]), views[3]]

    people = capture(tracks).people

    assert [len(motion) for motion in people] == [60, 60]
    people.sort(key=lambda motion: motion["nose"][0, 2])
    for motion, person in zip(people, (WALKER, OTHER), strict=True):
        assert errors_mm(motion, person).max() < 60


def test_the_athlete_comes_before_a_distant_bystander(capture):
    views = views_of(walker(start=(0, -4), speed=0, period_s=50), WALKER)

    assert len(capture(views).people) == 2
    (motion,) = capture(views, max_people=1).people
    assert errors_mm(motion, WALKER).max() < 1


def test_someone_who_is_hidden_for_a_moment_stays_one_person(capture):
    views = np.stack(views_of(WALKER))
    views[:, 20:35] = 0

    (motion,) = capture([tracked(v, ids=np.arange(60)[:, None] // 30) for v in views]).people

    assert np.flatnonzero(np.isnan(motion["nose"][:, 0])).tolist() == [*range(20, 35)]


@pytest.mark.parametrize(
    ("count", "number", "turn"),
    [(4, 2, (2, 0, 0)), (4, 0, (0, 2, 0)), (4, 3, (0, 60, 0)), (3, 2, (4, 1, 0))],
)
def test_a_camera_that_was_bumped_is_named_and_left_out(capture, count, number, turn):
    group = cameras()[:count]
    views = views_of(WALKER, group=group, noise_px=2)
    group[number] = bumped(group[number], turn)

    with pytest.warns(
        TheodoliteWarning, match=f"camera cam{number + 1} was left out: it disagrees"
    ):
        result = capture(views, group)

    assert [*result.left_out] == [f"cam{number + 1}"]
    assert errors_mm(result.people[0], WALKER).mean() < 20


def test_cameras_that_are_slightly_off_are_turned_back(capture):
    views, turns = views_of(WALKER, noise_px=1), [(0.4, 0, 0), (-0.4, 0, 0)] * 2

    result = capture(views, [*map(bumped, cameras(), turns)])

    assert [camera.turned_deg for camera in result.cameras] == pytest.approx([0.4] * 4, abs=0.05)
    assert errors_mm(result.people[0], WALKER).mean() < 8
    assert result.summary().count("turned by 0.") == 4


def test_a_true_calibration_is_left_as_it_is(capture):
    assert not any(camera.turned_deg for camera in capture(views_of(WALKER, noise_px=6)).cameras)


def test_two_videos_that_changed_places_are_named(capture):
    first, second, *rest = views_of(WALKER, noise_px=2)

    with pytest.warns(TheodoliteWarning, match="disagrees"):
        assert {*capture([second, first, *rest]).left_out} == {"cam1", "cam2"}


def test_a_camera_that_saw_nobody_is_named(capture):
    views = views_of(WALKER)
    views[1][:] = 0

    with pytest.warns(TheodoliteWarning, match="cam2 was left out: nobody"):
        assert len(capture(views).cameras) == 3
    with pytest.raises(TheodoliteError, match="nobody was found in the video of cam2"):
        capture(views[:2], cameras()[:2])


def test_videos_that_do_not_overlap_are_refused(capture):
    with pytest.raises(TheodoliteError, match="never see someone at the same time"):
        capture(views_of(WALKER), offsets=[0, 100, 200, 300])


def test_two_cameras_that_disagree_are_both_named(capture):
    first, second = cameras()[:2]
    views = views_of(WALKER, group=[first, second], noise_px=1)

    with pytest.warns(TheodoliteWarning, match="cam1, cam2 agree poorly"):
        capture(views, [first, bumped(second, (0.9, 0, 0))], offsets=[0, 0])
    with pytest.raises(TheodoliteError, match="cam1, cam2 disagree"):
        capture(views, [first, bumped(second, (10, 0, 0))], offsets=[0, 0])


@pytest.mark.parametrize(("scale", "unit"), [(1, "m"), (100, "cm"), (1000, "mm")])
def test_a_world_with_z_up_gives_metres_in_the_axes_of_pose2sim(capture, scale, unit):
    result = capture(views_of(WALKER), toml={"turn": Y_TO_Z, "scale": scale})

    assert (result.unit, result.up) == (unit, "z")
    in_calibration = WALKER(result.people[0].times_s) @ Y_TO_Z.T
    assert_allclose(result.people[0].points, in_calibration[..., [1, 2, 0]], atol=1e-4)
    moved = se3.apply(result.world_from_calibration, scale * in_calibration)
    assert_allclose(result.people[0].points, moved, atol=1e-4)


def test_a_world_with_z_down_is_turned_and_not_mirrored(capture):
    turn = Rotation.from_euler("x", -90, degrees=True).as_matrix()

    result = capture(views_of(WALKER), toml={"turn": turn})

    assert result.up == "-z"
    assert np.linalg.det(result.world_from_calibration) == pytest.approx(1)
    assert_allclose(result.people[0]["nose"][:, 1], 1.62, atol=1e-4)


def test_a_world_in_the_first_cameras_frame_is_levelled(capture):
    origin = se3.invert(cameras()[0].camera_from_world)
    group = [replace(c, camera_from_world=c.camera_from_world @ origin) for c in cameras()]

    result = capture(views_of(WALKER), group, toml={"scale": 1000})

    assert_allclose(result.people[0]["nose"][:, 1], 1.62, atol=0.05)
    assert np.ptp(result.people[0]["nose"][:, 1]) < 0.04


def test_a_calibration_with_no_real_unit_is_reported(capture):
    with pytest.warns(TheodoliteWarning, match="scale looks wrong"):
        capture(views_of(WALKER), toml={"scale": 1 / 0.058})


def test_a_skeleton_that_is_not_human_takes_the_stated_unit(capture):
    mouse = Skeleton(names=("snout", "left paw", "right paw", "tail"), limbs=(), sigmas=(1,) * 4)
    views = [tracked(view[:, :, [0, 9, 10, 15]], skeleton=mouse) for view in views_of(WALKER)]

    (motion,) = capture(views, toml={"scale": 100, "more": '[metadata]\nunit = "cm"'}).people

    assert_allclose(motion.points, WALKER(motion.times_s)[:, [0, 9, 10, 15]], atol=1e-4)
    assert motion.angles_deg == {}


def test_a_stereo_rig_mends_a_swap_along_its_baseline():
    (left,) = cameras([(4, 1, 0)], (0, 1, 0), distortion=np.zeros(4))
    shift = se3.compose(np.eye(3), np.array([-0.3, 0, 0]))
    right = replace(left, camera_from_world=shift @ left.camera_from_world)
    views = views_of(WALKER, group=[left, right])
    swap(views[1][12:16], LEGS)
    rig = Rig(focal_length=900, pixel_aspect=910 / 900, baseline=0.3, principal_point=(650, 350))

    result = MotionCapture(calibration=rig).from_tracks(map(tracked, views))

    (motion,) = result.people
    truth = se3.apply(left.camera_from_world, WALKER(motion.times_s))
    assert_allclose(motion.points, se3.apply(result.world_from_calibration, truth), atol=0.03)
    assert_allclose(motion["nose"][:, 1], 1.62, atol=0.05)
