"""`theodolite eval`: a command for each task."""

from json import dumps
from typing import Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options

Split = Annotated[
    Literal["all", "train", "val", "test"] | None,
    arg(metavar="{all,train,val,test}", help_behavior_hint=""),
]


def stereo(
    *,
    data: options.Folder,
    json: bool = False,
    method: Literal["network", "matcher"] = "network",
    weights: options.Weights = None,
    device: options.Device = "auto",
    split: Split = None,
    below: options.Number = None,
    min_disparity: options.Count = None,
    max_disparity: options.Count = None,
    assignments: options.Assignments = (),
) -> int:
    """Score disparities against ground truth.

    Args:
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

    predictor = Stereo(
        method=method,
        weights=weights,
        device=device,
        min_disparity=min_disparity,
        max_disparity=max_disparity,
        settings=parse_assignments(assignments),
    )
    scores = evaluation.evaluate(predictor, data, split=split, below=below)
    if json:
        print(dumps({**scores.mean, "frames": scores.frames, "failed": scores.failed}))
    else:
        rows = scores.frames | {f"mean of {len(scores.frames)}": scores.mean}
        _print_table(rows, dict.fromkeys(scores.mean, ".2f"))
        print("epe is in pixels and the rest in percent; noc: non-occluded pixels alone")
    return 1 if scores.failed else 0


def surface(
    *,
    data: options.Folder,
    json: bool = False,
    method: Literal["spectral", "fit", "network"] = "spectral",
    weights: options.Weights = None,
    device: options.Device = "auto",
    split: Split = None,
    points: options.Count = None,
    noise: Annotated[float, arg(metavar="X")] = 0.005,
    outliers: Annotated[float, arg(metavar="X")] = 0.0,
    assignments: options.Assignments = (),
) -> int:
    """Draw clouds from known shapes, mesh them, and score the meshes.

    Args:
        data: A folder of closed meshes, or one in the ShapeNet layout.
        json: Print one JSON object, with every metric, in place of the table.
        method: spectral, or Shape As Points' fit or network.
        weights: For network: a model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        split: Unset: the test shapes if any are listed, else all.
        points: How many to draw. Unset: what a network was trained on, or else 20,000.
        noise: Its standard deviation, for shapes whose longest side is 1.
        outliers: Draws of points to overwrite, as a share of all. The published setting is 0.5.
        assignments: Change a setting of fit or network, such as resolution=256.
    """
    from theodolite.tasks.surface import evaluation
    from theodolite.tasks.surface.predict import Surface
    from theodolite.training.settings import parse_assignments

    settings = parse_assignments(assignments)
    predictor = Surface(method=method, weights=weights, device=device, settings=settings)
    scores = evaluation.evaluate(
        predictor, data, split=split, points=points, noise=noise, outliers=outliers
    )
    if json:
        print(dumps({**scores.mean, "shapes": scores.shapes, "failed": scores.failed}))
    else:
        columns = {
            **dict.fromkeys(("chamfer_l1", "accuracy", "completeness"), ".5f"),
            "chamfer_l2": ".2e",
            **dict.fromkeys(("f_score", "f_score_15", "f_score_20", "normals", "closed"), ".3f"),
        }
        _print_table(scores.shapes | {"mean of the categories": scores.mean}, columns)
        print("lengths are for shapes whose longest side is 1")
    return 1 if scores.failed else 0


def _print_table(rows: dict[str, dict[str, float]], formats: dict[str, str]) -> None:
    margin, widths = max(map(len, rows)), {name: max(10, len(name) + 2) for name in formats}
    print(" " * margin + "".join(f"{name:>{width}}" for name, width in widths.items()))
    for label, row in rows.items():
        cells = (f"{row[name]:{width}{formats[name]}}" for name, width in widths.items())
        print(f"{label:<{margin}}" + "".join(cells))
