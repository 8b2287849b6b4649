"""Accuracy, time and memory of normals, beside the published DSINE and an earlier release.

DSINE has random weights here, which take the same time as trained ones. `--release` names a commit.
"""

import argparse
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from measuring import (
    Contestant,
    command,
    print_table,
    reference,
    release_source,
    run_parts,
    scores,
)
from normals_scenes import NO_SKY, SKIES, near_edges, reference_views
from PIL import Image
from skimage import data

from theodolite import Normals
from theodolite.tasks.normals import Dsine, DsineConfig, angular_errors
from theodolite.training import ModelFile, Part

LEVELS = "low", "medium", "high"


@contextmanager
def contestants(folder):
    """Start each level of detail and any release. Yield their `ask` functions, by name."""
    script = sys.executable, Path(__file__).with_name("normals_contestant.py")
    with ExitStack() as stack:
        ours = stack.enter_context(Contestant(*script)).ask
        methods = {level: partial(ours, detail=level) for level in LEVELS}
        if OPTIONS.release:
            source = release_source(OPTIONS.release, folder)
            methods["the release"] = stack.enter_context(Contestant(*script, source)).ask
        yield methods


def photo(width, height):
    return cv2.resize(data.stereo_motorcycle()[0], (width, height), interpolation=cv2.INTER_CUBIC)


def accuracy(_):
    columns, rows = None, []
    for name in "val", "other_cameras":
        figures = scores("normals", "--data", reference("normals", name))
        columns = [key for key, value in figures.items() if isinstance(value, float)]
        rows.append((name, *(f"{figures[key]:.1f}" for key in columns)))
    print_table("Degrees, and percent under so many", ("set", *columns), rows)


def detail(folder):
    """Mean error on renders of two head scans and six meshes, over the object's own pixels."""
    path, output, errors = folder / "view.png", folder / "normals.npy", {}
    with contestants(folder) as methods:
        for image, view, camera in reference_views():
            Image.fromarray(image).save(path)
            intrinsics, shown = [camera.fx, camera.fy, camera.cx, camera.cy], view.piece == 0
            for name, ask in methods.items():
                ask(path=str(path), output=str(output), intrinsics=intrinsics)
                found = np.load(output)
                places = shown, near_edges(view) & view.normals.any(axis=2)
                means = [angular_errors(found[at], view.normals[at]).mean() for at in places]
                errors.setdefault(name, []).append(means)
    rows = [(name, *(f"{x:.1f}" for x in np.mean(each, axis=0))) for name, each in errors.items()]
    print_table("Degrees on renders", ("", "the object", "within 3 px of an edge"), rows)


def sky(_):
    """The share of pixels that are unknown, in boxes of sky and in pictures that have none."""
    normals, shares = Normals(device="cpu"), []
    for name, boxes in SKIES.items():
        mask = normals.predict(reference(name)).mask
        for box in boxes:
            left, top, right, bottom = (np.tile(mask.shape[::-1], 2) * box).astype(int)
            shares.append(1 - mask[top:bottom, left:right].mean())
    rows = [(f"{len(shares)} boxes of sky", f"{np.mean(shares):.1%}", f"{min(shares):.1%}")]
    rooms = sorted(reference("normals", "val").glob("*_img.jpg"))
    for name, paths in ("NYUv2", rooms), ("plain walls and snow", map(reference, NO_SKY)):
        shares = [1 - normals.predict(path).mask.mean() for path in paths]
        rows.append((name, f"{np.mean(shares):.2%}", f"{max(shares):.1%}"))
    print_table("Unknown pixels", ("where", "mean", "worst"), rows)


def speed(folder):
    part = Part(weights=Dsine(DsineConfig()).state_dict(), architecture={"name": "dsine"})
    ModelFile(task="normals", parts={"network": part}).save(dsine := folder / "v02.safetensors")
    Image.fromarray(photo(640, 480)).save(path := folder / "photo.png")
    with contestants(folder) as methods:
        methods["DSINE v02"] = partial(methods["low"], detail=None, weights=str(dsine))
        turns = [{n: ask(path=str(path)) for n, ask in methods.items()} for _ in range(6)][1:]
    baseline = "the release" if OPTIONS.release else "DSINE v02"
    rows = [
        (
            name,
            f"{median(turn[name] for turn in turns):.3f}",
            f"{median(turn[name] / turn[baseline] for turn in turns):.2f}",
        )
        for name in methods
    ]
    print_table("640 x 480", ("", "seconds", f"against {baseline}"), rows)


def memory(folder):
    rows = []
    for count, size in (1, (6000, 4000)), (20, (640, 480)), (200, (640, 480)):
        (photos := folder / str(count)).mkdir()
        for number in range(count):
            Image.fromarray(photo(*size)).save(photos / f"{number}.jpg")
        peak = command("normals", photos, "-o", folder / "out", "--device", "cpu")["peak"]
        rows.append((count, "{} x {}".format(*size), peak))
    print_table("The command's memory", ("photos", "size", "peak MB"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--release")
    OPTIONS, sys.argv[1:] = parser.parse_known_args()
    run_parts(__doc__, accuracy, detail, sky, speed, memory)
