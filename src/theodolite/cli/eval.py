"""`theodolite eval`."""

from json import dumps
from typing import Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options


def evaluate(
    task: Literal["stereo"],
    /,
    *,
    data: options.Folder,
    json: bool = False,
    method: Literal["network", "matcher"] = "network",
    weights: options.Weights = None,
    device: options.Device = "auto",
    split: Annotated[
        Literal["all", "train", "val", "test"] | None,
        arg(metavar="{all,train,val,test}", help_behavior_hint=""),
    ] = None,
    below: options.Number = None,
    min_disparity: options.Count = None,
    max_disparity: options.Count = None,
    assignments: options.Assignments = (),
) -> int:
    """Score a method against ground truth.

    Args:
        task: What to score.
        data: A folder of labelled data, whose layout is told from its contents.
        json: Print one JSON object in place of the table.
        method: The network, or the matcher alone.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint's folder.
        device: auto, cpu, cuda, cuda:N or mps.
        split: Unset: Scene Flow's test frames, and all of any other data set.
        below: Leave out true disparities from this one up. The published figures use 192.
        min_disparity: The least disparity to search. Unset: found from each pair.
        max_disparity: The greatest.
        assignments: Change a setting of a published network, such as post_processing=true.
    """
    from theodolite.tasks.stereo import evaluation
    from theodolite.tasks.stereo.predict import Stereo
    from theodolite.training.settings import parse_assignments

    stereo = Stereo(
        method=method,
        weights=weights,
        device=device,
        min_disparity=min_disparity,
        max_disparity=max_disparity,
        settings=parse_assignments(assignments),
    )
    scores = evaluation.evaluate(stereo, data, split=split, below=below)
    if json:
        print(dumps({**scores.mean, "frames": scores.frames, "failed": scores.failed}))
    else:
        _print_table(
            scores.frames | {f"mean of {len(scores.frames)}": scores.mean}, list(scores.mean)
        )
        print("epe is in pixels and the rest in percent; noc: non-occluded pixels alone")
    return 1 if scores.failed else 0


def _print_table(rows: dict[str, dict[str, float]], columns: list[str]) -> None:
    margin = max(map(len, rows))
    print(" " * margin + "".join(f"{column:>10}" for column in columns))
    for name, row in rows.items():
        print(f"{name:<{margin}}" + "".join(f"{row[column]:10.2f}" for column in columns))
