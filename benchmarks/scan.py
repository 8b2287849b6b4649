"""Accuracy, time and memory of `theodolite scan`. The time is compared with Open3D's.

The real sequences are those in `data/scan` under `THEODOLITE_REFERENCE`.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import Contestant, command, print_table, reference, timed
from scipy.spatial.distance import pdist

from theodolite import Scan
from theodolite.geometry import se3
from theodolite.io.trajectory import read_trajectory
from theodolite.synthetic.scans import object_orbit, room_loop

PARTS = "accuracy", "rendered", "speed", "growth"
KITCHEN = "scan", "kitchen", "frames"


def trajectory_error_cm(poses, truth):
    """The RMS distance between camera centres, after the best rigid alignment."""
    found, true = poses[:, :3, 3], truth[:, :3, 3]
    return 100 * np.sqrt(np.mean(np.sum((se3.apply(se3.fit(found, true), found) - true) ** 2, 1)))


def accuracy(scratch, _):
    rows = []
    for folder in sorted(reference("scan").glob("*/")):
        command("scan", folder / "frames", "-o", scratch)
        found, truth = map(read_trajectory, (scratch / "trajectory.txt", folder / "truth.txt"))
        error = trajectory_error_cm(found.poses, truth.poses[found.times.astype(int)])
        rows.append((folder.name, f"{len(found.poses)} of {len(truth.poses)}", f"{error:.2f}"))
    print_table("Real sequences", ("sequence", "frames tracked", "error in cm"), rows)


def rendered(*_):
    """Rooms and objects with exact truth."""
    rows = []
    for name, make, frames in ("room", room_loop, 72), ("object", object_orbit, 48):
        for seed in 11, 12, 13:
            sequence = make(seed, frames)
            scan = Scan(intrinsics=sequence.camera, closed=sequence.volume is not None)
            for colour, depth in sequence:
                scan.add(colour, depth)
            result = scan.result()
            truth = sequence.poses[result.times.astype(int)]
            lengths = pdist(result.poses[:, :3, 3]).sum() / pdist(truth[:, :3, 3]).sum()
            rows.append(
                (
                    f"{name} {seed}",
                    f"{len(truth)} of {frames}",
                    result.loop_closures,
                    f"{trajectory_error_cm(result.poses, truth):.2f}",
                    f"{lengths - 1:+.2%}",
                    f"{result.volume / sequence.volume - 1:+.2%}" if result.volume else "",
                )
            )
    columns = "scene", "frames tracked", "loop closures", "error in cm", "lengths", "volume"
    print_table("Rendered sequences", columns, rows)


def speed(scratch, peer_python):
    """Our whole command, against Open3D after its import, with the same voxel size."""
    frames, rows = reference(*KITCHEN), []
    command("scan", frames, "-o", scratch)  # This compiles the kernels.
    cell = json.loads((scratch / "scan.json").read_text())["cell"]
    for _ in range(2):
        ours, seconds = timed(command, "scan", frames, "-o", scratch)
        with Contestant(peer_python, Path(__file__).with_name("scan_contestant.py")) as peer:
            theirs = peer.ask(frames=str(frames), cell=cell, out=str(scratch / "peer.ply"))
        rows.append(
            (
                *(f"{value:.1f}" for value in (seconds, theirs["seconds"])),
                f"{seconds / theirs['seconds']:.2f}",
                *(f"{answer['cpu_seconds']:.1f}" for answer in (ours, theirs)),
            )
        )
    columns = "our seconds", "Open3D's", "ratio", "our CPU seconds", "Open3D's"
    print_table("The kitchen's 125 frames, twice", columns, rows)


def growth(scratch, _):
    """The kitchen once, and then ten times, forwards and backwards in turn."""
    frames, answers = reference(*KITCHEN), []
    for passes in 1, 10:
        folder = scratch / str(passes)
        for kind in "rgb", "depth":
            files = sorted((frames / kind).iterdir())
            (folder / kind).mkdir(parents=True)
            for number, file in enumerate(((files + files[::-1]) * 5)[: passes * len(files)]):
                (folder / kind / f"{number:04}{file.suffix}").symlink_to(file.resolve())
        flags = "--intrinsics", frames / "intrinsics.txt", "-o", scratch / "out"
        answer = command("scan", folder, *flags)
        answers.append((passes * len(files), answer["peak"], round(answer["cpu_seconds"], 1)))
    ratios = "ratio", *(f"{long / short:.2f}" for short, long in [*zip(*answers, strict=True)][1:])
    print_table(
        "A longer scan of one room", ("frames", "peak MB", "CPU seconds"), [*answers, ratios]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="one with open3d, for speed")
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch), options.peer_python)
