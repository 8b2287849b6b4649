import io
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from tests.scenes import save_pfm
from theodolite import TheodoliteError, TheodoliteWarning
from theodolite.io.maps.scalar import encode_map, read_map

MAP = np.float32([[1.5, np.nan, 3], [40, 5.25, 6]])


@pytest.mark.parametrize("scale", ["-1.0", "1.0", "-0.003922"])
def test_pfm_in_either_byte_order_whatever_its_scale(tmp_path, scale):
    path = save_pfm(tmp_path / "a.pfm", np.nan_to_num(MAP, nan=np.inf), scale)
    assert_array_equal(read_map(path), MAP)


def test_another_reader_takes_our_pfm():
    theirs = Image.open(io.BytesIO(encode_map(MAP, Path("a.pfm"), scale=1)))
    assert_array_equal(theirs, np.nan_to_num(MAP, nan=np.inf))


@pytest.mark.parametrize("name", ["a.pfm", "a.npy", "a.PNG"])
def test_a_round_trip(tmp_path, name):
    (tmp_path / name).write_bytes(encode_map(MAP, tmp_path / name, scale=256))
    assert_array_equal(read_map(tmp_path / name), MAP)


def test_png_rounds_keeps_zero_known_and_counts_what_does_not_fit():
    values = np.float32([[0.999, 0, 0.001, 256, -3, np.nan]])
    with pytest.warns(TheodoliteWarning, match=r"^2 values .* a \.pfm or \.npy"):
        data = encode_map(values, Path("a.png"), scale=256)
    assert_array_equal(Image.open(io.BytesIO(data)), [[256, 1, 1, 0, 0, 0]])


def test_a_truncated_pfm_and_a_pickled_array_are_refused(tmp_path):
    path = save_pfm(tmp_path / "a.pfm", MAP)
    path.write_bytes(path.read_bytes()[:-1])
    np.save(tmp_path / "a.npy", np.array([{}]))
    for name in ("a.pfm", "a.npy"):
        with pytest.raises(TheodoliteError, match=f"{name} cannot be read"):
            read_map(tmp_path / name)
