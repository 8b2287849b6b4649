"""What the runtimes cost: a command from start to exit, and each network alone.

`start` compares with the commit that `--release` names.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

import cv2
import numpy as np
from measuring import print_table, release_source
from PIL import Image
from skimage import data

import theodolite
from theodolite.tasks.normals import loading as normals
from theodolite.tasks.pose import loading as pose

RUNTIMES = {
    "PyTorch": {"THEODOLITE_RUNTIME": "torch"},
    "ONNX Runtime, float32": {"THEODOLITE_PRECISION": "float32"},
    "default": {},
}


def cost(work, *arguments, **keywords):
    """The wall-clock and CPU seconds of a call, with those of the processes that it waits for."""

    def clocks():
        return np.array([time.perf_counter(), time.process_time() + sum(os.times()[2:4])])

    began = clocks()
    work(*arguments, **keywords)
    return clocks() - began


def cells(turns, name, baseline):
    """The median seconds of a contestant, and its median ratios of wall-clock and CPU time."""
    ratios = np.median([turn[name] / turn[baseline] for turn in turns], axis=0)
    return f"{median(turn[name][0] for turn in turns):.3f}", *(f"{x:.2f}" for x in ratios)


def start(release, rounds):
    """Time whole commands on a 741 x 500 pair. A first round fills the caches and is not timed."""
    commands = {
        "stereo": ["left.png", "right.png", "-o", "out.pfm"],
        "normals": ["left.png", "-o", "out.png"],
    }
    # An installed package has its bytecode.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        sources = {"release": release_source(release, Path(folder))}
        sources["this"] = Path(theodolite.__file__).parents[1]
        for name, image in zip(("left", "right"), data.stereo_motorcycle(), strict=False):
            Image.fromarray(image).save(Path(folder, f"{name}.png"))
        for command, arguments in commands.items():
            line = [sys.executable, "-m", "theodolite", command, *arguments, "--device", "auto"]
            options = {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
            places = {k: environment | {"PYTHONPATH": str(v.resolve())} for k, v in sources.items()}
            turns = [
                {k: cost(subprocess.run, line, env=v, **options) for k, v in places.items()}
                for _ in range(rounds + 1)
            ][1:]
            rows += [(command, name, *cells(turns, name, "release")) for name in sources]
    print_table("Start to exit", ("command", "version", "seconds", "ratio", "CPU ratio"), rows)


def networks(rounds):
    photo = data.astronaut()
    intrinsics = np.float32([[[500, 0, 287.5], [0, 500, 215.5], [0, 0, 1]]])
    stored = {x.file.stem: x for x in (*pose.default_networks(), *normals.default_networks())}
    inputs = {
        "joints": [cv2.resize(photo, (168, 224))[None]],
        "people": [cv2.resize(photo, (640, 448))[None]],
        "normals": [cv2.resize(photo, (576, 432))[None], intrinsics],
    }
    rows = []
    for network, arrays in inputs.items():
        runtimes = {}
        for name, variables in RUNTIMES.items():
            with mock.patch.dict(os.environ, variables):
                runtimes[name] = stored[network].open("cpu")
        turns = [{k: cost(run, *arrays) for k, run in runtimes.items()} for _ in range(rounds + 1)]
        rows += [(network, name, *cells(turns[1:], name, "PyTorch")) for name in runtimes]
    print_table("One input", ("network", "runtime", "seconds", "ratio", "CPU ratio"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["start", "networks"], help="start, networks")
    parser.add_argument("--release", help="a commit to compare with")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if "start" in given.parts and given.release is None:
        print("`start` is skipped: it needs --release.", file=sys.stderr)
    elif "start" in given.parts:
        start(given.release, given.rounds)
    if "networks" in given.parts:
        networks(given.rounds)
