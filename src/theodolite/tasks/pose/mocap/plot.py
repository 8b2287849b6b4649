"""Plot people's angles over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from theodolite.tasks.pose.mocap.motion import Motion

COLOURS = {"left_": "#1f77b4", "right_": "#e8590c", "": "#444444"}
"""The colour of an angle or a limb, by the start of its name."""
MAX_PEOPLE = 2
"""How many people one plot shows."""
_ROWS = "hip_flexion knee_flexion ankle_dorsiflexion shoulder_flexion elbow_flexion trunk"
_HEIGHT, _COLUMN_WIDTH = 7.2, 5.6
"""In inches."""
_MIN_RANGE_DEG = 30
"""A smaller range on the axis would make noise look like motion."""


@dataclass(frozen=True, eq=False)
class AnglePlot:
    """A plot with a row for each main angle, and a column for each person."""

    image: np.ndarray
    """(H, W, 3) uint8 RGB."""
    span_s: tuple[float, float]
    panels: np.ndarray
    """(N, 4) each panel's left, top, right and bottom, in pixels."""

    def at(self, time_s: float) -> np.ndarray:
        """The image with a cursor at one moment."""
        image = self.image.copy()
        for left, top, right, bottom in self.panels:
            x = round(np.interp(time_s, self.span_s, (left, right)))
            image[top:bottom, x - 1 : x + 1] = 0
        return image


def plot_angles(people: Sequence[Motion], *, height: int = 720) -> AnglePlot:
    """Plot the first people, who must have angles. Angles from filled points are dotted."""
    people = people[:MAX_PEOPLE]
    first, last = min(p.times_s[0] for p in people), max(p.times_s[-1] for p in people)
    span_s = first, max(last, first + 1e-3)
    rows = [row for row in _ROWS.split() if {row, f"left_{row}"} & people[0].angles_deg.keys()]
    width = _COLUMN_WIDTH * len(people)
    figure = Figure((width, _HEIGHT), dpi=height / _HEIGHT)
    margins = {"left": 0.85 / width, "right": 1 - 0.15 / width, "top": 0.92, "bottom": 0.065}
    grid = figure.subplots(len(rows), len(people), squeeze=False, gridspec_kw=margins)
    for motion, column in zip(people, grid.T, strict=True):
        measured = replace(motion, points=np.where(motion.filled[..., None], np.nan, motion.points))
        for row, axes in zip(rows, column, strict=True):
            _draw(axes, row, motion, measured)
            axes.set_xlim(span_s)
            axes.tick_params(labelsize=8, labelbottom=axes is column[-1])
        column[0].set_title(f"Person {motion.person}", fontsize=10, loc="left")
        column[-1].set_xlabel("time (s)", fontsize=9)
    for row, axes in zip(rows, grid[:, 0], strict=True):
        axes.set_ylabel(row.replace("_", "\n") + " (°)", fontsize=9)
    figure.align_ylabels()
    keys = [Line2D([], [], color=COLOURS[f"{side}_"], label=side) for side in ("left", "right")]
    keys.append(Line2D([], [], color=COLOURS[""], linestyle=":", label="gap filled"))
    figure.legend(handles=keys, loc="upper right", ncols=3, frameon=False, fontsize=9)

    (canvas := FigureCanvasAgg(figure)).draw()
    image = np.asarray(canvas.buffer_rgba())[..., :3].copy()
    left, bottom, right, top = np.transpose([axes.bbox.extents for axes in grid.flat])
    panels = np.column_stack([left, len(image) - top, right, len(image) - bottom])
    return AnglePlot(image, span_s, panels.round().astype(int))


def _draw(axes: Axes, row: str, motion: Motion, measured: Motion) -> None:
    for side, colour in COLOURS.items():
        if (name := side + row) in motion.angles_deg:
            for source, style in (motion, ":"), (measured, "-"):
                values = source.angles_deg[name]
                wraps = np.abs(np.diff(values, prepend=np.nan)) > 180
                axes.plot(motion.times_s, np.where(wraps, np.nan, values), style, c=colour, lw=1.3)
    low, high = axes.get_ylim()
    margin = max(_MIN_RANGE_DEG - (high - low), 0) / 2
    axes.set_ylim(low - margin, high + margin)
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
