"""Accuracy, time and memory of motion capture from several cameras.

The rendered videos are kept in Theodolite's cache. `THEODOLITE_WEIGHTS` names other pose weights.
"""

import cv2
import numpy as np

from theodolite import Camera
from theodolite.core.cache import cache_folder
from theodolite.geometry.rotations import rotation
from theodolite.io.video import writing_video
from theodolite.synthetic.people.walking import Walker
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene
from theodolite.synthetic.worlds.builder import Builder, Material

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
