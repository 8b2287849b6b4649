"""Small rendered sequences, each made once, and ways to save and score them."""

from functools import cache

import numpy as np
from PIL import Image

from theodolite import Scan
from theodolite.geometry import se3
from theodolite.synthetic.scans import object_orbit, room_loop

SIZE = 120, 160


@cache
def room():
    sequence = room_loop(3, 40, SIZE)
    return sequence, list(sequence)


@cache
def tabletop():
    sequence = object_orbit(5, 20, SIZE)
    return sequence, list(sequence)


def scan_of(frames, camera, **settings):
    scan = Scan(intrinsics=camera, **settings)
    for colour, depth in frames:
        scan.add(colour, depth)
    return scan


def position_errors(poses, truth):
    """Metres, with the two trajectories made to agree at their first pose alone."""
    moved = truth[0] @ se3.invert(poses[0]) @ poses
    return np.linalg.norm(moved[:, :3, 3] - truth[:, :3, 3], axis=1)


def save_frames(folder, frames, camera):
    for kind in "rgb", "depth":
        (folder / kind).mkdir(parents=True)
    for number, (colour, depth) in enumerate(frames):
        Image.fromarray(colour).save(folder / f"rgb/{number:04}.png")
        Image.fromarray(depth).save(folder / f"depth/{number:04}.png")
    (folder / "intrinsics.txt").write_text(f"{camera.fx},{camera.fy},{camera.cx},{camera.cy}")
    return folder
