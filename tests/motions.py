"""Stick figures with known motion, and what cameras and a faulty pose network make of them."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from theodolite import Camera, PoseResult
from theodolite.geometry import se3
from theodolite.geometry.multiview import CalibratedCamera
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import WITH_FEET

LENS = Camera(fx=900, fy=910, cx=650, cy=350, size=(720, 1280))
PLACES = (3.6, 1.5, 3.1), (-3.3, 2.0, 3.4), (-3.5, 1.3, -3.2), (3.2, 1.8, -3.5)
LEGS = [k for k, name in enumerate(WITH_FEET.names) if k > 12]
"""The knees and all that is below them."""


def pitched(degrees, vector):
    """Swing a vector that points down forwards, to +z."""
    return Rotation.from_rotvec(np.outer(degrees, [-1, 0, 0]), degrees=True).apply(vector)


def figure(hip=0, knee=0, ankle=0, shoulder=0, elbow=0):
    """(T, 23, 3) points that face +z, with y up. Each angle is a number, or (2, T) by side."""
    angles = np.broadcast_arrays(np.zeros((2, 1)), hip, knee, ankle, shoulder, elbow)[1:]
    points = {"nose": [0, 1.62, 0.1]}
    for side, x, *own in zip(("left", "right"), (1, -1), *angles, strict=True):
        hip, knee, ankle, shoulder, elbow = own
        part = {"eye": [0.03 * x, 1.65, 0.08], "ear": [0.08 * x, 1.62, 0]}
        part |= {"shoulder": [0.18 * x, 1.44, 0], "hip": [0.1 * x, 0.94, 0]}
        part["elbow"] = part["shoulder"] + pitched(shoulder, [0, -0.29, 0])
        part["wrist"] = part["elbow"] + pitched(shoulder + elbow, [0, -0.26, 0])
        part["knee"] = part["hip"] + pitched(hip, [0, -0.44, 0])
        part["ankle"] = part["knee"] + pitched(hip - knee, [0, -0.42, 0])
        for name, out, ahead in ("big_toe", 0, 0.18), ("small_toe", 0.06, 0.14), ("heel", 0, -0.06):
            part[name] = part["ankle"] + pitched(hip - knee + ankle, [out * x, -0.08, ahead])
        points |= {f"{side}_{name}": point for name, point in part.items()}
    return np.stack(np.broadcast_arrays(*(points[name] for name in WITH_FEET.names)), axis=1)


def walker(*, start=(0, -1), heading_deg=0, speed=1.0, period_s=1.1, phase=0.0):
    """A function from (T,) times to the (T, 23, 3) points of someone who walks, a bit unevenly."""

    def at(times_s):
        turns = 2 * np.pi * (times_s / period_s + phase + [[0], [0.5]]) + 0.4 * np.sin(times_s)
        swing = np.cos(turns)
        knee = 35 - 28 * np.sin(turns + 0.5)
        points = figure(10 + 22 * swing, knee, 10 * np.sin(turns), -25 * swing, 35 - 15 * swing)
        points[..., 2] += speed * times_s[:, None]
        turn = Rotation.from_euler("y", heading_deg, degrees=True).as_matrix()
        return points @ turn.T + [start[0], 0, start[1]]

    return at


def cameras(places=PLACES, target=(0, 0.9, 0), **lens):
    """Cameras named cam1, cam2 and so on, with barrel distortion, in a world with y up."""
    made = []
    for number, place in enumerate(places, 1):
        ahead = np.subtract(target, place) / np.linalg.norm(np.subtract(target, place))
        right = np.cross(ahead, [0, 1, 0]) / np.hypot(ahead[0], ahead[2])
        turn = np.stack([right, np.cross(ahead, right), ahead])
        pose = se3.compose(turn, -turn @ place)
        settings = {"distortion": np.array([-0.2, 0.05, 0.001, -0.002])} | lens
        made.append(
            CalibratedCamera(
                name=f"cam{number}", intrinsics=LENS, camera_from_world=pose, **settings
            )
        )
    return made


def save_toml(path, group, *, turn=None, scale=1, more=""):
    """Write a calibration, in a world that is rotated by `turn` and has `scale` units a metre."""
    tables = []
    for number, camera in enumerate(group):
        pose = camera.camera_from_world
        rotation = pose[:3, :3] if turn is None else pose[:3, :3] @ np.transpose(turn)
        tables.append(
            f'[cam_{number}]\nname = "{camera.name}"\nsize = {[*camera.intrinsics.size[::-1]]}\n'
            f"matrix = {camera.intrinsics.matrix.tolist()}\n"
            f"distortions = {camera.distortion.tolist()}\n"
            f"rotation = {cv2.Rodrigues(rotation)[0].ravel().tolist()}\n"
            f"translation = {(scale * pose[:3, 3]).tolist()}\n"
            f"fisheye = {str(camera.fisheye).lower()}\n"
        )
    path.write_text("\n".join([*tables, more]), encoding="utf-8")
    return path


def seen_by(camera, people, *, frames=60, rate=30, start_s=0, noise_px=0.0):
    """The (T, N, 23, 3) keypoints that one camera sees. Spoil them, and pass them to `tracked`."""
    times_s = start_s + np.arange(frames) / rate
    pixels = camera.pixels(np.stack([person(times_s) for person in people], axis=1))
    pixels += np.random.default_rng([*camera.name.encode()]).normal(0, noise_px, pixels.shape)
    inside = ((pixels >= 0) & (pixels < camera.intrinsics.size[::-1])).all(axis=-1, keepdims=True)
    return np.concatenate([pixels, 0.8 * inside], axis=-1)


def swap(keypoints, which=slice(None)):
    """Exchange left and right in place, in all keypoints or in some."""
    keypoints[..., which, :] = keypoints[..., WITH_FEET.mirror[which], :]


def tracked(keypoints, *, rate=30, skeleton=WITH_FEET, size=LENS.size, ids=None):
    """Yield (T, N, K, 3) keypoints as `Pose.track` would."""
    image = np.broadcast_to(np.uint8(200), (*size, 3))
    ids = np.broadcast_to(
        np.arange(keypoints.shape[1]) if ids is None else ids, keypoints.shape[:2]
    )
    for number, (frame, own) in enumerate(zip(keypoints, ids, strict=True)):
        seen = frame[..., 2].any(axis=1)
        count = int(seen.sum())
        people = People.of(frame[seen], skeleton, scores=np.ones(count), boxes=np.ones((count, 4)))
        time_s = round(number / rate, 6)
        yield PoseResult(**vars(people), image=image, ids=own[seen], time_s=time_s)


def bumped(camera, degrees):
    """The camera after it was turned by a (3,) rotation vector in its own frame."""
    turn = se3.compose(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), np.zeros(3))
    return replace(camera, camera_from_world=turn @ camera.camera_from_world)
