"""Accuracy, time and memory of both stereo methods, beside OpenCV's SGBM and SGBM + WLS."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest import mock

import cv2
import numpy as np
from measuring import Contestant, command, print_table, reference, scores

from theodolite import calibrate
from theodolite.io.images import read_image
from theodolite.io.maps.scalar import read_map
from theodolite.tasks.stereo.data.datasets import find_frames
from theodolite.tasks.stereo.data.sample import motorcycle
from theodolite.tasks.stereo.matcher.holes import fill_holes
from theodolite.tasks.stereo.metrics import disparity_errors

METHODS = ("peer", "sgbm", "matcher", "network")
SCALED = "--method matcher --scale 0.5", "--scale 0.75", "--scale 0.5"
FLAGS = "--method matcher", "--method network", "--set edges_only=false", "--consensus"
ADAPTED = "--adapt", "--adapt --single-pass"
PARTS = "accuracy", "adapting", "calibration", "kitti", "street", "camera", "large", "stream"


class Bench:
    def __init__(self, peer_python, folder):
        self.peer_python, self.folder = peer_python, folder

    def start(self, method):
        python = self.peer_python if method == "peer" else sys.executable
        return Contestant(python, Path(__file__).with_name("stereo_contestant.py"), *method.split())

    def job(self, name, views, disparities):
        np.save(self.folder / f"{name}.npy", np.stack(views))
        return {"file": str(self.folder / f"{name}.npy"), "disparities": disparities}

    def motorcycle(self, width, height, disparities):
        pair = motorcycle()
        views = [cv2.resize(view, (width, height)) for view in (pair.left, pair.right)]
        return self.job(f"motorcycle-{width}", views, disparities)

    def race(self, jobs, rounds):
        """Each method's median time for all the jobs, its median ratio, and its peak memory."""
        with ExitStack() as stack:
            running = {method: stack.enter_context(self.start(method)) for method in METHODS}
            answers = {method: [] for method in METHODS}
            for _ in range(1 + rounds):
                for method, contestant in running.items():
                    answers[method].append([contestant.ask(**job) for job in jobs])
        times = {m: [sum(a["seconds"] for a in turn) for turn in answers[m][1:]] for m in METHODS}
        for method in METHODS:
            ratio = median(np.divide(times[method], times["peer"]))
            yield (
                method,
                median(times[method]),
                f"{ratio:.2f}",
                round(answers[method][-1][-1]["peak"]),
            )

    def accuracy(self, flags=(*FLAGS, *ADAPTED, *SCALED)):
        scenes, out = (
            json.loads(reference("stereo/scenes.json").read_text()),
            self.folder / "map.npy",
        )
        families, rows = [scene["family"] for scene in scenes.values()], []
        with self.start("peer") as peer, self.start("sgbm") as sgbm:
            peers = {"peer": peer, "sgbm": sgbm}
            for way in *peers, *flags:
                errors = []
                for name, scene in scenes.items():
                    views = [reference("stereo", name, f"{side}.png") for side in ("left", "right")]
                    if way in peers:
                        job = self.job(name, [*map(read_image, views)], scene["max_disp"])
                        peers[way].ask(**job, out=str(out))
                    else:
                        command("stereo", *views, "-o", out, *way.split())
                    units = dict.fromkeys(("scale", "eight_bit_scale"), scene["scale"])
                    truth = read_map(reference("stereo", name, scene["disp"]), **units)
                    found = np.load(out)
                    if way == "sgbm":  # Its holes are negative. They are filled as ours are.
                        found = fill_holes(np.where(found < 0, np.nan, found))
                    errors.append(disparity_errors(found, truth))
                bad2, d1 = (np.array([one[key] for one in errors]) for key in ("bad2", "d1"))
                groups = [bad2[np.equal(families, family)] for family in dict.fromkeys(families)]
                rows.append((way, *(f"{values.mean():.2f}" for values in (bad2, d1, *groups))))
        print_table("Percent", ("", "bad-2", "D1", *dict.fromkeys(families)), rows)

    def adapting(self):
        """The time for one pair, and what training gains on four whose truth it is not shown."""
        views = [reference("stereo/kitti15_000005", f"{side}.png") for side in ("left", "right")]
        one = command("stereo", *views, "--adapt", "-o", self.folder / "map.npy")
        labelled, bare, run = (self.folder / name for name in ("labelled", "bare", "run"))
        for year in "kitti2012", "kitti2015":
            shutil.copytree(reference("stereo/tune", year), labelled / year)
        for side in "left", "right":  # In KITTI's own layout, some would be held out.
            (bare / side).mkdir(parents=True)
            for frame in find_frames(labelled):
                shutil.copy(getattr(frame, side), bare / side)
        training = command("train", "stereo", "--data", bare, "--init", "default", "-o", run)
        before, after = (scores("stereo", "--data", labelled, *w) for w in ([], ["--weights", run]))
        rows = [("--adapt", round(one["cpu_seconds"]), "", "")]
        gains = (f"{before[key]:.2f} to {after[key]:.2f}" for key in ("bad2", "d1"))
        rows.append(("train", round(training["cpu_seconds"]), *gains))
        print_table("Adapting", ("", "CPU-seconds", "bad-2", "D1"), rows)

    def calibration(self):
        result = calibrate(reference("stereo/chessboard"), board=(9, 6), square=0.025)
        row = f"{result.rms:.2f}", f"{result.vertical_offset:.2f}"
        print_table("Calibration, in pixels", ("RMS", "vertical offset"), [row])

    def kitti(self):
        """On the real KITTI pairs if `THEODOLITE_REFERENCE` has them, else on a stretched one."""
        jobs = [self.motorcycle(1242, 375, 128)]
        if "THEODOLITE_REFERENCE" in os.environ:
            data = reference("stereo")
            jobs = [
                self.job(
                    name,
                    [read_image(data / name / f"{s}.png") for s in ("left", "right")],
                    scene["max_disp"],
                )
                for name, scene in json.loads((data / "scenes.json").read_text()).items()
                if name.startswith("kitti")
            ]
        rows = [(m, f"{time / len(jobs):.3f}", *rest) for m, time, *rest in self.race(jobs, 7)]
        columns = "method", "seconds a pair", "against the peer", "peak MB"
        print_table(f"KITTI size, {len(jobs)} pairs", columns, rows)

    def street(self):
        """A moving camera's grey frames, beside plain SGBM. The methods take turns on each one."""
        jobs = []
        for left in sorted(reference("scan/street/frames/left").iterdir()):
            files = left, left.parents[1] / "right" / left.name
            jobs.append(self.job(left.stem, [read_image(file)[..., 0] for file in files], 128))
        methods = "sgbm", "matcher", "matcher 0.5", "network", "network 0.75", "network 0.5"
        with ExitStack() as stack:
            running = [stack.enter_context(self.start(method)) for method in methods]
            answers = [[one.ask(**job, follows=True) for one in running] for job in jobs]
        wall, cpu = (
            np.mean([[answer[key] for answer in turn] for turn in answers[1:]], axis=0)
            for key in ("seconds", "cpu_seconds")
        )
        figures = np.column_stack([1 / wall, wall / wall[0], cpu / cpu[0]]).round(2)
        columns = "method and scale", "frames a second", "time against SGBM", "CPU time against it"
        rows = [(method, *row) for method, row in zip(methods, figures, strict=True)]
        print_table(f"A street, {len(jobs) - 1} frames after the first", columns, rows)

    def street_avx2(self):
        """`street` as on a CPU without AVX-512. It needs Linux on x86-64, and a C compiler."""
        source, library = Path(__file__).with_name("avx2_only.c"), self.folder / "avx2_only.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        with mock.patch.dict(os.environ, LD_PRELOAD=str(library)):
            self.street()

    def camera(self):
        job = self.motorcycle(640, 480, 64)
        rows = []
        for method, seconds, ratio, _ in self.race([job | {"frames": 10}], 7):
            with self.start(method) as fresh:
                first = fresh.ask(**job)["age"]
            uncompiled = mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(self.folder / method))
            with uncompiled, self.start(method) as installed:
                very_first = installed.ask(**job)["age"]
            rows.append((method, f"{10 / seconds:.1f}", ratio, f"{first:.1f}", f"{very_first:.1f}"))
        columns = "method", "frames a second", "time against the peer", "first result, s", "once, s"
        print_table("640 x 480; `once` is the first result after installing", columns, rows)

    def stream(self):
        job, rows = self.motorcycle(640, 480, 64), []
        for method in "matcher", "network":
            with self.start(method) as contestant:
                peaks = [contestant.ask(**job, frames=frames)["peak"] for frames in (100, 900)]
            rows.append((method, *map(round, peaks)))
        print_table("Peak MB at 640 x 480", ("method", "100 frames", "1,000 frames"), rows)

    def large(self):
        pair = motorcycle()
        # A crop of 450 px, enlarged so, has 400 px of disparity.
        scene = [
            cv2.resize(view[100:400, 150:600], (3000, 2000)) for view in (pair.left, pair.right)
        ]
        tiles = np.tile(np.random.default_rng(0).integers(256, size=(2000, 90, 3)), (1, 40, 1))
        repeating = [tiles[:, start : start + 3000].astype(np.uint8) for start in (0, 400)]
        rows = []
        for name, views in ("motorcycle", scene), ("repeating texture", repeating):
            for method in METHODS:
                with self.start(method) as contestant:
                    answer = contestant.ask(**self.job("large", views, 416))
                rows.append((name, method, f"{answer['seconds']:.1f}", round(answer["peak"])))
        print_table("3000 x 2000, 400 px", ("scene", "method", "seconds", "peak MB"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peer-python", default=sys.executable, help="one with opencv-contrib-python, for WLS"
    )
    parser.add_argument("parts", nargs="*", default=PARTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            getattr(Bench(options.peer_python, Path(scratch)), part)()
