"""Accuracy, time and memory of normals, beside the published DSINE.

DSINE has random weights here, which take the same time as trained ones.
"""

from statistics import median

import cv2
from measuring import command, print_table, reference, run_parts, scores, timed
from PIL import Image
from skimage import data

from theodolite import Normals
from theodolite.tasks.normals import Dsine, DsineConfig
from theodolite.training import ModelFile, Part


def photo(width, height):
    return cv2.resize(data.stereo_motorcycle()[0], (width, height), interpolation=cv2.INTER_CUBIC)


def accuracy(_):
    columns, rows = None, []
    for name in "val", "other_cameras":
        figures = scores("normals", "--data", reference("normals", name))
        columns = [key for key, value in figures.items() if isinstance(value, float)]
        rows.append((name, *(f"{figures[key]:.1f}" for key in columns)))
    print_table("Degrees, and percent under so many", ("set", *columns), rows)


def speed(folder):
    part = Part(weights=Dsine(DsineConfig()).state_dict(), architecture={"name": "dsine"})
    ModelFile(task="normals", parts={"network": part}).save(folder / "v02.safetensors")
    rivals = {
        "DSINE v02": Normals(weights=folder / "v02.safetensors", device="cpu"),
        "default": Normals(device="cpu"),
    }
    image = photo(640, 480)
    turns = [{n: timed(r.predict, image)[1] for n, r in rivals.items()} for _ in range(8)][1:]
    rows = [
        (
            name,
            f"{median(turn[name] for turn in turns):.3f}",
            f"{median(turn['DSINE v02'] / turn[name] for turn in turns):.1f}",
        )
        for name in rivals
    ]
    print_table("640 x 480", ("network", "seconds", "times as fast"), rows)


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
    run_parts(__doc__, accuracy, speed, memory)
