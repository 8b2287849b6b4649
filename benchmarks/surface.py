"""Time, memory and error of meshing, compared with PyMeshLab's and Open3D's screened Poisson.

The shapes are those in `data/surface/meshes` under `THEODOLITE_REFERENCE`.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import torch
from measuring import Contestant, command, print_table, reference, scores, timed

from theodolite import Surface
from theodolite.geometry.mesh import Mesh, dots, unit
from theodolite.io.meshes import read_mesh
from theodolite.io.points import read_cloud
from theodolite.tasks.surface import solve_poisson, surface_errors
from theodolite.tasks.surface.coverage import distances_to_mesh

METHODS = ("ours", "pymeshlab", "open3d")
PARTS = "accuracy", "scans", "small", "large", "files", "growth", "solver", "network", "fit"
ALONE_COLUMNS = "seconds", "peak MB", "distance x 1000", "closed"
CASES = {
    "clean": (0, 0),
    "0.5 % noise": (0.005, 0),
    "1 % noise": (0.01, 0),
    "outliers": (0.005, 0.1),
}
"""Noise as a share of the box's diagonal, and the share of the points that are outliers."""


def shapes():
    """Yield each shape's name and mesh, centred and scaled to a longest side of 1."""
    for path in sorted(reference("surface/meshes").iterdir()):
        mesh = read_mesh(path)
        low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
        vertices = (mesh.vertices - (low + high) / 2) / (high - low).max()
        yield path.stem, Mesh(vertices=vertices, faces=mesh.faces)


def cloud(shape, count, noise=0, outliers=0):
    rng, sides = np.random.default_rng(0), np.ptp(shape.vertices, axis=0)
    points = shape.sample(count, rng)[0] + rng.normal(0, noise * np.linalg.norm(sides), (count, 3))
    points[: int(outliers * count)] = rng.uniform(-0.55, 0.55, (int(outliers * count), 3)) * sides
    return points


def chamfer(mesh, shape):
    rng = np.random.default_rng(1)
    errors = surface_errors(*mesh.sample(100_000, rng), *shape.sample(100_000, rng))
    return 1000 * errors["chamfer_l1"]


def to_triangles(mesh, shape):
    """Measure the mean distance from points on each surface to the other one's triangles."""
    rng = np.random.default_rng(1)
    ways = (mesh, shape), (shape, mesh)
    return 1000 * np.mean([distances_to_mesh(a.sample(30_000, rng)[0], b) for a, b in ways])


def first_hits(mesh, points):
    """Cast rays from the origin to points. Return the shares that meet a front and a back first."""
    corners = mesh.vertices[mesh.faces.T].astype(float)
    sides = np.cross(corners, np.roll(corners, 1, axis=0))
    heights, signs = dots(mesh.area_vectors, corners[0]), []
    for ray in points:
        hit = np.flatnonzero((sides @ ray * heights < 0).all(axis=0))
        ranges = heights[hit] / (mesh.area_vectors[hit] @ ray)
        signs.append(np.sign(heights[hit[ranges.argmin()]]) if len(hit) else 0)
    return np.mean(np.less(signs, 0)), np.mean(np.greater(signs, 0))


def run_program(arguments):
    subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)


class Bench:
    def __init__(self, peer_python, folder):
        self.peer_python, self.folder = peer_python, folder

    def start(self, stack, method):
        """Start a method's process, and warm it up on a small cloud."""
        python = sys.executable if method == "ours" else self.peer_python
        script = Path(__file__).with_name("surface_contestant.py")
        contestant = stack.enter_context(Contestant(python, script, method))
        self.run(contestant, unit(np.random.default_rng(0).normal(size=(5000, 3))), depth=5)
        return contestant

    def run(self, contestant, points, neighbours=10, depth=8, filtered=False):
        file, out = self.folder / "points.npy", self.folder / "mesh.npz"
        np.save(file, points)
        settings = {"neighbours": neighbours, "depth": depth, "filtered": filtered}
        answer = contestant.ask(file=str(file), out=str(out), **settings)
        with np.load(out) as arrays:
            return Mesh(vertices=arrays["vertices"], faces=np.int32(arrays["faces"])), answer

    def accuracy(self):
        """Compare Chamfer-L1. For each case, the peers get the best of five settings."""
        neighbours_and_depths = (10, 8), (30, 6), (60, 6), (60, 8), (120, 6)
        ways = [("ours", (0, 0)), *product(METHODS[1:], neighbours_and_depths)]
        errors, closed = np.zeros((2, len(ways), len(CASES)))
        with ExitStack() as stack:
            running = {method: self.start(stack, method) for method in METHODS}
            for (_, shape), (column, case) in product(shapes(), enumerate(CASES.values())):
                points = cloud(shape, 20_000, *case)
                for row, (method, settings) in enumerate(ways):
                    filtered = method != "ours" and case[1] > 0
                    mesh = self.run(running[method], points, *settings, filtered)[0]
                    errors[row, column] += chamfer(mesh, shape) / 6
                    outwards = method != "ours" or mesh.signed_volume() > 0
                    closed[row, column] += mesh.closed and outwards
        chosen = {"peers": (1 + errors[1:].argmin(axis=0), range(len(CASES))), "ours": 0}
        rows = [(n, *errors[at].round(2), round(closed[at].sum())) for n, at in chosen.items()]
        print_table("Chamfer-L1 x 1000", ("method", *CASES, "closed"), rows)

    def scans(self):
        """Run the README's two commands on a street, and `--trim` on a laser scan of a room."""
        street, cloud_file = reference("calibration/street"), self.folder / "cloud.ply"
        pair = street / "left.png", street / "right.png"
        command("stereo", *pair, "--calibration", street / "calib.txt", "-o", cloud_file)
        rows = []
        for name, file in (
            ("street", cloud_file),
            ("room", reference("surface/scans/room_scan1.pcd")),
        ):
            answer = command("surface", file, "--trim", "-o", self.folder / "mesh.ply")
            mesh, points = read_mesh(self.folder / "mesh.ply"), read_cloud(file).positions
            probes = np.random.default_rng(1).permutation(points)[:2000].astype(float)
            distances = np.percentile(distances_to_mesh(probes, mesh), [50, 95]).round(4)
            shares = (f"{share:.1%}" for share in first_hits(mesh, probes))
            rows.append((name, *distances, *shares, f"{answer['cpu_seconds']:.1f}"))
        columns = "scan", "median m", "95th percentile", "front faces", "back faces", "CPU-seconds"
        print_table("Scans from one place", columns, rows)

    def network(self):
        seconds = command("train", "surface", "-o", self.folder / "run")["cpu_seconds"]
        flags = "--method", "network", "--weights", self.folder / "run"
        figures = scores("surface", "--data", reference("surface/meshes"), *flags)
        each = [1000 * shape["chamfer_l1"] for shape in figures["shapes"].values()]
        row = round(seconds), *np.round([np.mean(each), min(each), max(each)], 1), figures["closed"]
        print_table("Chamfer-L1 x 1000", ("CPU-seconds", "mean", "min", "max", "closed"), [row])

    def small(self):
        """Time small clouds. Peers use their default depth of 8, and more neighbours for noise."""
        seconds = {method: dict.fromkeys(CASES, 0) for method in METHODS}
        with ExitStack() as stack:
            running = {method: self.start(stack, method) for method in METHODS}
            for _, shape in shapes():
                for case, (noise, outliers) in CASES.items():
                    points = cloud(shape, 20_000, noise, outliers)
                    for method, contestant in running.items():
                        answer = self.run(contestant, points, 30 if noise else 10)[1]
                        seconds[method][case] += answer["seconds"]
        fastest = min(sum(seconds[peer].values()) for peer in METHODS[1:])
        rows = [
            (m, *(f"{s:.1f}" for s in row.values()), f"{sum(row.values()) / fastest:.2f}")
            for m, row in seconds.items()
        ]
        columns = "method", *CASES, "all, against the faster peer"
        print_table("20,000 points: seconds for six shapes", columns, rows)

    def measure_alone(self, method, shape, count):
        """Mesh one cloud in a new process, and return the values of `ALONE_COLUMNS`."""
        with ExitStack() as stack:
            mesh, answer = self.run(self.start(stack, method), cloud(shape, count))
        error = f"{to_triangles(mesh, shape):.3f}"
        return f"{answer['seconds']:.1f}", round(answer["peak"]), error, mesh.closed

    def large(self):
        meshes = dict(shapes())
        rows = [
            (name, method, *self.measure_alone(method, meshes[name], 1_000_000))
            for name, method in product(("armadillo", "skull"), METHODS)
        ]
        print_table("1,000,000 points", ("shape", "method", *ALONE_COLUMNS), rows)

    def files(self, count=1_000_000, turns=3):
        """Time whole processes, from an XYZ file to a PLY file, in turns."""
        source, out = self.folder / "cloud.xyz", self.folder / "mesh.ply"
        script = Path(__file__).with_name("surface_contestant.py")
        programs = {
            "ours": [Path(sys.executable).with_name("theodolite"), "surface", source, "-o", out],
            "pymeshlab": [self.peer_python, script, "pymeshlab", source, out],
        }
        meshes, rows = dict(shapes()), []
        for name in ("armadillo", "skull"):
            np.savetxt(source, cloud(meshes[name], count), fmt="%.6f")
            if not rows:  # Compile our kernels, as the first run after installing does.
                run_program(programs["ours"])
            seconds, errors = {method: [] for method in programs}, {}
            for turn, (method, program) in product(range(turns), programs.items()):
                seconds[method].append(timed(run_program, program)[1])
                if turn == 0:
                    errors[method] = to_triangles(read_mesh(out), meshes[name])
            for method, times in seconds.items():
                ratio = median(np.divide(times, seconds["pymeshlab"]))
                figures = f"{median(times):.1f}", f"{ratio:.2f}", f"{errors[method]:.3f}"
                rows.append((name, method, *figures))
        columns = "shape", "method", "seconds", "against PyMeshLab", "distance x 1000"
        print_table(f"{count:,} points, from XYZ to PLY, start to exit", columns, rows)

    def growth(self):
        shape, counts = dict(shapes())["armadillo"], (100_000, 1_000_000, 10_000_000)
        rows = [(f"{count:,}", *self.measure_alone("ours", shape, count)) for count in counts]
        print_table("The armadillo", ("points", *ALONE_COLUMNS), rows)

    def solver(self):
        normals = torch.nn.functional.normalize(torch.randn(1, 20_000, 3), dim=2)
        inputs = (0.5 + 0.3 * normals).requires_grad_(), normals.requires_grad_()
        grid = torch.randn(1, 128, 128, 128)

        def both_passes():
            torch.autograd.grad(solve_poisson(*inputs), inputs, grid)

        def transforms():
            for _ in range(4):  # Three one way and one back, in each pass.
                torch.fft.irfftn(torch.fft.rfftn(grid, dim=(1, 2, 3)), dim=(1, 2, 3))

        turns = [[timed(work)[1] for work in (both_passes, transforms)] for _ in range(41)][1:]
        row = [f"{1000 * median(times):.1f}" for times in zip(*turns, strict=True)]
        row.append(f"{median(ours / ffts for ours, ffts in turns):.2f}")
        print_table("The solver at grid 128", ("both passes, ms", "its 8 FFTs, ms", "ratio"), [row])

    def fit(self):
        """Score the published fit. This takes about two CPU-hours."""
        print_table("Chamfer-L1 x 1000 of the fit", ("shape", *CASES, "closed", "seconds"), [])
        for name, shape in shapes():
            clouds = [cloud(shape, 20_000, *case) for case in CASES.values()]
            meshes, seconds = zip(
                *(timed(Surface(method="fit").predict, c) for c in clouds), strict=True
            )
            errors = [f"{chamfer(mesh, shape):.2f}" for mesh in meshes]
            closed = sum(mesh.closed and mesh.signed_volume() > 0 for mesh in meshes)
            row = name, *errors, str(closed), f"{median(seconds):.0f}"
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="one with pymeshlab and open3d")
    parser.add_argument("parts", nargs="*", default=PARTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            getattr(Bench(options.peer_python, Path(scratch)), part)()
