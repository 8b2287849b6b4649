"""Draw a run's metric log."""

import io
import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure

MOST_POINTS = 1000
MOST_PANELS = 12


def draw_curves(metrics: Path) -> bytes:
    """A PNG of the loss, rates, gradient norm and validation scores against the step.

    A long log is sampled at even distances, so that the cost does not grow with the run.
    """
    panels: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for line in _sample(metrics):
        step = line["step"]
        for name, value in {"total": line["loss"], **line.get("terms", {})}.items():
            panels["loss"][name][step] = value
        for name, value in line["rate"].items():
            panels["learning rate"][name][step] = value
        panels["gradient norm"]["before clipping"][step] = line["gradient_norm"]
        for split in ("validation", "training"):
            for name, value in line.get(split, {}).items():
                panels[name][split][step] = value

    shown = list(panels.items())[:MOST_PANELS]
    rows = max(1, -(-len(shown) // 3))
    figure = Figure((12, 3 * rows), layout="constrained")
    for place, (title, series) in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, 3, place, title=title, xlabel="step")
        for name, points in series.items():
            marker = "o" if len(points) < 40 else None
            axes.plot(list(points), list(points.values()), label=name, marker=marker, markersize=3)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False, fontsize="small")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def _sample(metrics: Path) -> list[dict]:
    """Every line with a validation, and about `MOST_POINTS` of the others."""
    spacing, since, lines = metrics.stat().st_size / MOST_POINTS, float("inf"), []
    with metrics.open("rb") as file:
        for text in file:
            since += len(text)
            if since >= spacing or b'"validation"' in text:
                since = 0
                with suppress(ValueError):  # A log that someone edited must not fail a run.
                    lines.append(json.loads(text))
    return lines
