"""Write rows of numbers as text."""

import io
from collections.abc import Sequence

import numpy as np


def encode_rows(rows: np.ndarray, decimals: Sequence[int], separator: str, missing: str) -> bytes:
    """Encode (N, C) numbers, each column with its `decimals`. NaN is written as `missing`."""
    file = io.BytesIO()
    np.savetxt(file, rows, [f"%.{count}f" for count in decimals], separator)
    return file.getvalue().replace(b"nan", missing.encode())
