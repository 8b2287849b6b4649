"""A fast path for large text tables whose rows are all plain decimal numbers.

It is several times as fast as `np.loadtxt`, and gives the same bits. It declines anything else.
"""

from fractions import Fraction

import numpy as np

from theodolite.geometry.topology import kernel

_MAX_EXPONENT = 64
_EXACT = [Fraction(10) ** exponent for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
_POWERS = np.array([(float(power), float(power - Fraction(float(power)))) for power in _EXACT])
"""Each power of ten, as the nearest float and the rest."""

_SPACE, _TAB, _NEWLINE, _PLUS, _MINUS, _ZERO, _NINE, _LOWER_E, _UPPER_E = b" \t\n+-09eE"


def parse_decimals(text: str, separator: str | None, decimal: str, width: int) -> np.ndarray | None:
    """Read the first `width` cells of each line. Return None unless all are plain numbers.

    Args:
        text: Whole lines.
        separator: One ASCII character, or None for any run of spaces and tabs.
        decimal: The decimal mark.
        width: The number of columns to read.
    """
    if '"' in text or separator == decimal:
        return None
    data = np.frombuffer((text if text.endswith("\n") else text + "\n").encode(), np.uint8)
    rows = np.empty((np.count_nonzero(data == _NEWLINE), width))
    return rows if _parse(data, ord(separator or " "), ord(decimal), rows) else None


@kernel
def _parse(data: np.ndarray, separator: int, decimal: int, rows: np.ndarray) -> bool:
    """Fill `rows`, one for each newline in `data`. No cell is read past a newline."""
    at, one, ten = np.uint64(0), np.uint64(1), np.uint64(10)  # Unsigned indices are faster.
    other_separator = _TAB if separator == _SPACE else separator
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            while data[at] == _SPACE or (data[at] == _TAB and separator == _SPACE):
                at += one
            negative = data[at] == _MINUS
            at += np.uint64(negative | (data[at] == _PLUS))
            mantissa, digits, point = np.uint64(0), 0, -1
            while True:
                if _ZERO <= data[at] <= _NINE and mantissa < np.uint64(10**18):
                    mantissa, digits = ten * mantissa + np.uint64(data[at] - _ZERO), digits + 1
                elif data[at] == decimal and point < 0:
                    point = digits
                else:
                    break
                at += one
            exponent = np.int64(0)
            if data[at] == _LOWER_E or data[at] == _UPPER_E:
                sign = data[at + one]
                at += one + np.uint64((sign == _MINUS) | (sign == _PLUS))
                if not _ZERO <= data[at] <= _NINE:
                    return False
                while _ZERO <= data[at] <= _NINE and exponent < _MAX_EXPONENT:
                    exponent, at = 10 * exponent + np.int64(data[at] - _ZERO), at + one
                exponent = -exponent if sign == _MINUS else exponent
            value = _scale(mantissa, exponent if point < 0 else exponent + point - digits)
            if data[at] == separator or data[at] == other_separator:
                at += one
            elif data[at] != _NEWLINE:
                return False
            if digits == 0 or value < 0:
                return False
            rows[row, column] = -value if negative else value
        while data[at] != _NEWLINE:
            at += one
        at += one
    return True


@kernel
def _scale(mantissa: np.uint64, exponent: np.int64) -> float:
    """Round `mantissa` times 10 to the `exponent` correctly, or return -1 if that is in doubt."""
    if abs(exponent) > _MAX_EXPONENT:
        return -1.0
    high = float(mantissa)
    low = float(np.int64(mantissa - np.uint64(high)))
    power, rest = _POWERS[exponent + _MAX_EXPONENT, 0], _POWERS[exponent + _MAX_EXPONENT, 1]
    # Halves of 26 bits multiply exactly, which gives the product's rounding error (Dekker, 1971).
    a, b, product = high * (2**27 + 1), power * (2**27 + 1), high * power
    a, b = a - (a - high), b - (b - power)
    error = a * b - product + a * (power - b) + (high - a) * b + (high - a) * (power - b)
    error += high * rest + low * power
    margin = product * 2.0**-90
    value = product + (error + margin)
    return value if value == product + (error - margin) else -1.0
