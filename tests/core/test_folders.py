"""A read-only install, for a user without a writable home."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import theodolite
from tests.processes import posix_only

pytestmark = posix_only

PROGRAM = """
import numba, numpy as np
from theodolite.core.cache import cache_folder
from theodolite.geometry import topology
import matplotlib
print(topology.__file__, cache_folder("any"), matplotlib.get_cachedir(), sep="\\n")
print(topology.is_closed.stats.cache_path)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A file in a folder's place keeps even root from writing there."""
    site, ignored = tmp_path_factory.mktemp("site"), ("__pycache__", "*.safetensors")
    source = Path(theodolite.__file__).parent
    shutil.copytree(source, site / "theodolite", ignore=shutil.ignore_patterns(*ignored))
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (site / "home").touch()
    return site


def caches(site, temporary):
    places = {"HOME": site / "home", "PYTHONPATH": site, "TMPDIR": temporary}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=places, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    module, *folders = map(Path, done.stdout.decode().splitlines())
    assert module.is_relative_to(site)
    return {folder.relative_to(temporary).parts[0] for folder in folders}


def test_all_caches_move_to_a_private_temporary_folder(site, tmp_path):
    assert caches(site, tmp_path) == {f"theodolite-{os.getuid()}"}
    assert (tmp_path / f"theodolite-{os.getuid()}").stat().st_mode & 0o777 == 0o700


def test_a_folder_that_others_can_write_to_is_not_trusted(site, tmp_path):
    (shared := tmp_path / f"theodolite-{os.getuid()}").mkdir()
    shared.chmod(0o777)
    [used] = caches(site, tmp_path)
    assert used != shared.name
