"""`theodolite eval stereo`."""

from json import dumps
from typing import Literal

from theodolite.cli import options
from theodolite.cli.eval.table import print_table


def stereo(
    *,
    data: options.Folder,
    json: bool = False,
    method: Literal["network", "matcher"] = "network",
    weights: options.Weights = None,
    device: options.Device = "auto",
    split: options.Split = None,
    below: options.Number = None,
    min_disparity: options.Count = None,
    max_disparity: options.Count = None,
    scale: float = 1.0,
    assignments: options.Assignments = (),
) -> int:
    """Score disparities against ground truth.

    Args:
        data: A folder of labelled data, in any supported layout.
        json: Print one JSON object in place of the table.
        method: Score the network, or the matcher alone.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint's folder.
        device: auto, cpu, cuda, cuda:N or mps.
        split: Which pairs to score. Unset: the test split of Scene Flow, or all of other data.
        below: Score only true disparities below this. The published figures use 192.
        min_disparity: The lowest disparity to search. Unset: estimated from each pair.
        max_disparity: The highest disparity to search.
        scale: Work at this share of the size. The maps are scored at the full size.
        assignments: Change a setting of a published network, such as post_processing=true.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.stereo import evaluation
    from theodolite.tasks.stereo.predictor import Stereo

    predictor = Stereo(
        method=method,
        weights=weights,
        device=device,
        min_disparity=min_disparity,
        max_disparity=max_disparity,
        settings=parse_assignments(assignments),
        scale=scale,
    )
    scores = evaluation.evaluate(predictor, data, split=split, below=below)
    if json:
        print(dumps({**scores.mean, "frames": scores.frames, "failed": scores.failed}))
    else:
        rows = scores.frames | {f"mean of {len(scores.frames)}": scores.mean}
        print_table(rows, dict.fromkeys(scores.mean, ".2f"))
        print("epe is in pixels and the rest in percent; noc: non-occluded pixels only")
    return 1 if scores.failed else 0
