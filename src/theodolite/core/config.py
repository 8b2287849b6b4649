"""The base class of all configs, and the annotations that give a setting its allowed range."""

import dataclasses
import re
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from typing import Annotated, Any, TypeVar

from theodolite.core.renamed import KeepsOldNames

Value = TypeVar("Value")

Span = int | str
"""A length of training: a number of steps, or words such as "2 epochs" and "5000 samples"."""


class RangeError(ValueError):
    """A setting is out of range. The message starts with its name within its own config."""


@dataclass(frozen=True)
class Range:
    """The allowed values of a number, a `Span`, or each item of a tuple. None is always allowed."""

    low: float
    high: float = inf
    include_low: bool = True
    include_high: bool = True

    def check(self, name: str, value: Any) -> None:
        """Raise `RangeError` if `value` is outside the range, infinite or NaN."""
        amount = parse_span(value, name)[0] if isinstance(value, str) else value
        above = amount >= self.low if self.include_low else amount > self.low
        below = amount <= self.high if self.include_high else amount < self.high
        if not (above and below and amount < inf):
            low = "zero" if self.low == 0 else f"{self.low:g}"
            allowed = f"{low} or more" if self.include_low else f"more than {low}"
            if self.high < inf:
                allowed += f", and {'at most' if self.include_high else 'under'} {self.high:g}"
            raise RangeError(f"{name}={value} must be {allowed}.")


Positive = Annotated[Value, Range(0, include_low=False)]
NonNegative = Annotated[Value, Range(0)]
Share = Annotated[Value, Range(0, 1, include_high=False)]
"""From 0 up to, but not including, 1."""
PositiveShare = Annotated[Value, Range(0, 1, include_low=False, include_high=False)]


class BaseConfig(metaclass=KeepsOldNames):
    """A frozen dataclass of settings. Construction checks each field's `Range` annotation."""

    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            given = getattr(self, field.name)
            for allowed in getattr(field.type, "__metadata__", ()):
                if isinstance(allowed, Range) and given is not None:
                    for value in given if isinstance(given, tuple | list) else (given,):
                        allowed.check(field.name, value)


def parse_span(span: Span, setting: str = "a length") -> tuple[Fraction, str]:
    """The amount of a span, and its unit: "step", "epoch" or "sample"."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:(step|epoch|sample)s?)?", str(span).strip().lower())
    if not found:
        raise RangeError(f"{setting}={span} is not a number of steps, 'N epochs' or 'N samples'.")
    return Fraction(found[1]), found[2] or "step"
