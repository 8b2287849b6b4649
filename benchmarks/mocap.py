"""Accuracy, time and memory of motion capture from several cameras.

The laboratory is `data/motion/laboratory` under `THEODOLITE_REFERENCE`. The rendered videos are
kept in Theodolite's cache. To measure other pose weights, name them in `POSE_WEIGHTS`.
"""

import os
import time
from dataclasses import replace
from functools import cache
from multiprocessing import get_context

import cv2
import numpy as np
from measuring import peak_megabytes, print_table, reference, run_parts

from theodolite import Camera, MotionCapture, Pose, PoseResult
from theodolite.core.cache import cache_folder
from theodolite.geometry.rotations import rotation
from theodolite.io.calibration.anipose import read_camera_group
from theodolite.io.video import writing_video
from theodolite.synthetic.people.walking import Walker
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene
from theodolite.synthetic.worlds.builder import Builder, Material
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import WITH_FEET

RATE, FRAMES = 30, 45
LATE = 0, 0, 7, 0
"""How many frames after the first camera each one starts."""
INTRINSICS = Camera(fx=760, fy=760, cx=399.5, cy=299.5, size=(600, 800))
PLACES = (3.2, 1.5, 2.7), (-2.9, 2.0, 3.0), (-3.1, 1.3, -2.8), (2.8, 1.8, -3.1)
PATHS = {"start": (0, -1), "heading_deg": 0}, {"start": (0.8, 1), "heading_deg": 185}


def aimed_at_the_middle(place):
    x, y, z = np.subtract((0, 0.9, 0), place)
    return rotation(yaw=np.arctan2(x, z), pitch=-np.arctan2(y, np.hypot(x, z)), roll=np.pi)


def rendered_walk(people):
    """A folder with four videos, `cameras.toml` (y up) and the (T, people, 17, 3) true joints."""
    settings = {"frames": FRAMES, "late": LATE, "camera": INTRINSICS, "places": PLACES}
    folder = cache_folder("walk", paths=PATHS[:people], **settings)
    if (folder / "truth.npy").exists():
        return folder
    walkers = [Walker(np.random.default_rng(n), **path) for n, path in enumerate(PATHS[:people])]
    hall = Builder(np.random.default_rng(0), faces=False)
    hall.block(hall.material("wood"), (0, -0.1, 0), (10, 0.1, 10))
    for side in range(4):
        with hall.at(0, 0, 0, yaw=side * np.pi / 2):
            hall.block(Material(colour=hall.colour(0.75)), (0, 0, 5), (10, 4, 0.1))
    lighting = Lighting(lamps=(Lamp(position=(2, 5, 3), radius=1, power=30),), up=(0, 1, 0))
    tables = []
    for number, (place, late) in enumerate(zip(PLACES, LATE, strict=True), 1):
        turn = aimed_at_the_middle(place)
        with writing_video(folder / f"cam{number}.mp4", RATE) as write:
            for frame in range(late, late + FRAMES):
                pieces = [piece for walker in walkers for piece in walker.at(frame / RATE).pieces]
                scene = MeshScene([*pieces, *hall.pieces])
                view = scene.render(INTRINSICS, np.array(place), turn, lighting, trace=False)
                write(develop(view.light))
        tables.append(
            f'[cam_{number}]\nname = "cam{number}"\nsize = {[*INTRINSICS.size[::-1]]}\n'
            f"matrix = {INTRINSICS.matrix.tolist()}\ndistortions = [0, 0, 0, 0]\n"
            f"rotation = {cv2.Rodrigues(turn.T)[0].ravel().tolist()}\n"
            f"translation = {(-turn.T @ place).tolist()}\n"
        )
    (folder / "cameras.toml").write_text("\n".join(tables))
    truth = [[walker.at(frame / RATE).joints for walker in walkers] for frame in range(FRAMES)]
    np.save(folder / "truth.npy", truth)
    return folder


@cache
def network():
    return Pose(weights=os.environ.get("POSE_WEIGHTS"), precise=True, device="cpu")


def without_pixels(result):
    return replace(result, image=np.broadcast_to(np.uint8(0), result.image.shape))


def track(video):
    return [*map(without_pixels, network().track(video))]


def capture(folder, output):
    """Capture a folder's videos, and print the cameras' errors and the CPU time of each step."""
    marks = [time.process_time()]
    tracks = [track(video) for video in sorted(folder.glob("*.mp4"))]
    marks.append(time.process_time())
    result = MotionCapture(calibration=folder / "cameras.toml", max_gap_s=0).from_tracks(tracks)
    marks.append(time.process_time())
    result.save(output)
    seconds, names = np.diff([*marks, time.process_time()]), ("2D", "3D", "files and report")
    print(f"\n{result.summary()}")
    rows = [(n, f"{s:.2f}", f"{s / seconds[0]:.3f}") for n, s in zip(names, seconds, strict=True)]
    print_table("Time", ("step", "CPU seconds", "against 2D"), rows)
    return result


def laboratory(output):
    """How much the athlete's limbs vary in length, with no filter and no skeleton fitted."""
    athlete, rows = capture(reference("motion", "laboratory"), output).people[0], []
    limbs = {"thigh": "hip knee", "shin": "knee ankle", "upper arm": "shoulder elbow"}
    for side in "left", "right":
        for limb, ends in limbs.items():
            start, end = (athlete[f"{side}_{joint}"] for joint in ends.split())
            lengths = np.linalg.norm(end - start, axis=1)
            lengths = lengths[~np.isnan(lengths)]
            spread = f"{lengths.std() / lengths.mean():.1%}"
            rows.append((f"{side} {limb}", len(lengths), f"{lengths.mean():.3f}", spread))
    print_table("The laboratory", ("limb", "frames", "metres", "deviation over mean"), rows)


def knee_flexions(joints):
    thighs, shins = joints[:, 13:15] - joints[:, 11:13], joints[:, 15:17] - joints[:, 13:15]
    sines = np.linalg.norm(np.cross(thighs, shins), axis=-1)
    return np.degrees(np.arctan2(sines, (thighs * shins).sum(axis=-1)))


def walk(output, people=1):
    """Mean errors of COCO's 17 joints and of knee flexion, against the rendered truth."""
    folder, rows = rendered_walk(people), []
    truth = np.load(folder / "truth.npy")
    for measured in capture(folder, output).people:
        for name, motion in ("none", measured), ("6 Hz", measured.filtered(6)):
            joints, true = motion.points[:, :17], truth[motion.frames]
            errors = np.linalg.norm(joints[:, None] - true, axis=-1)
            own = np.nanmean(errors, axis=(0, 2)).argmin()
            knees = np.nanmean(np.abs(knee_flexions(joints) - knee_flexions(true[:, own])))
            figures = 1000 * np.nanmean(errors[:, own]), knees, 100 * np.isnan(errors).mean()
            rows.append((own, name, len(motion), *(f"{figure:.1f}" for figure in figures)))
    columns = "walker", "filter", "frames", "joints (mm)", "knees (degrees)", "missing (%)"
    print_table(f"A rendered walk. The true offsets are {LATE}", columns, rows)


def two_walkers(output):
    walk(output, people=2)


def long_capture(output, frames):
    """Capture one rendered walk, played back and forth, from its true keypoints with noise."""
    folder, rng = rendered_walk(1), np.random.default_rng(0)
    joints = np.load(folder / "truth.npy")[:, 0, [*range(17), 15, 15, 15, 16, 16, 16]]
    steps = np.arange(frames + max(LATE))
    steps = (FRAMES - 1) * (0.5 + 0.5 * np.sin(steps / 15 + np.sin(steps / 97)))
    points = np.apply_along_axis(lambda axis: np.interp(steps, range(FRAMES), axis), 0, joints)
    image = np.zeros((*INTRINSICS.size, 3), np.uint8)

    def results(camera, late):
        for number, pixels in enumerate(camera.pixels(points[late : late + frames])):
            keypoints = np.column_stack([rng.normal(pixels, 2), np.ones(len(pixels))])[None]
            found = People.of(keypoints, WITH_FEET, scores=np.ones(1), boxes=np.ones((1, 4)))
            yield PoseResult(**vars(found), image=image, ids=np.zeros(1, int), time_s=number / RATE)

    began, calibration = time.process_time(), folder / "cameras.toml"
    tracks = map(results, read_camera_group(calibration).cameras, LATE)
    result = MotionCapture(calibration=calibration, cutoff_hz=6).from_tracks(tracks)
    result.save(output)
    offset, seconds = result.cameras[2].offset_frames, time.process_time() - began
    return len(result.people[0]), f"{offset:.1f}", f"{seconds:.1f}", round(peak_megabytes())


def memory(output):
    """The peak of all but the networks, whose own memory does not grow with the video."""
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = [pool.apply(long_capture, (output, frames)) for frames in (100, 10_000)]
    columns = "frames a camera", "offset found", "CPU seconds", "peak MB"
    print_table("Four cameras, from keypoints to all the files", columns, rows)


if __name__ == "__main__":
    run_parts(__doc__, laboratory, walk, two_walkers, memory)
