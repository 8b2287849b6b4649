"""The command starts quickly only if the default method leaves the large packages alone."""

import subprocess
import sys

import numpy as np

from tests.clouds import ball

PROGRAM = """
import sys
from theodolite.cli import main
assert main(["surface", "ball.xyz", "--cell", "0.1", "-o", "ball.ply"]) == 0
print(*sys.modules)
import scipy.linalg.cython_blas  # It was hidden from numba, and must be back.
"""


def test_the_default_method_imports_no_large_package(tmp_path):
    np.savetxt(tmp_path / "ball.xyz", ball(500))
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    large = {"torch", "trimesh", "matplotlib", "pydantic", "scipy.spatial", "scipy.special"}
    assert "skimage" in run.stdout.split()
    assert not large & set(run.stdout.split())
