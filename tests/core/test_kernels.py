"""The cache of compiled kernels: whatever is wrong with it, the result is right."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import theodolite
from tests.processes import python

SOURCE = """
import numpy as np
from theodolite.core.kernels import njit

@njit(cache=True)
def scaled(values):
    result = np.empty(len(values))
    for index in range(len(values)):
        result[index] = 3 * values[index]
    return result
"""


@pytest.fixture
def module(tmp_path):
    (tmp_path / "kernel.py").write_text(SOURCE)
    return tmp_path / "kernel.py"


def run(module):
    """The kernel's result after a new import, and whether it came from the cache."""
    kernel = runpy.run_path(str(module), run_name=__name__)["scaled"]
    return kernel(np.ones(2)).tolist(), bool(kernel.stats.cache_hits)


def stored(module):
    kernel = runpy.run_path(str(module), run_name=__name__)["scaled"]
    [file] = Path(kernel.stats.cache_path).glob("*.nbc")
    return file


def test_a_damaged_or_unwritable_file_costs_a_compilation(module):
    assert [run(module), run(module)] == [([3, 3], False), ([3, 3], True)]
    data = (file := stored(module)).read_bytes()
    for damaged in data[:100], data[:999] + bytes([data[999] ^ 1]) + data[1000:]:
        file.write_bytes(damaged)
        assert [run(module), run(module)] == [([3, 3], False), ([3, 3], True)]
    file.unlink()
    file.mkdir()  # Not even root can replace a folder with a file.
    assert run(module) == ([3, 3], False)


def test_an_edited_kernel_is_compiled_again(module):
    run(module)
    module.write_text(SOURCE.replace("3 *", "40 *"))
    assert run(module) == ([40, 40], False)


def test_a_cached_kernel_runs_without_the_compiler(module):
    code = f"""if True:
        import sys, numpy as np
        sys.path.insert(0, {str(module.parent)!r})
        from kernel import scaled
        print(scaled(np.ones(2)).sum(), "numba.np.arraymath" in sys.modules)
    """
    assert [python("-c", code).strip() for _ in range(2)] == ["6.0 True", "6.0 False"]


def test_all_kernels_use_this_cache():
    files = Path(theodolite.__file__).parent.rglob("*.py")
    direct = [f for f in files if re.search(rb"from numba import .*njit", f.read_bytes())]
    assert direct == [], "import njit from theodolite.core.kernels"
