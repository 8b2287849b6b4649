"""`theodolite eval surface`."""

from json import dumps
from typing import Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options
from theodolite.cli.eval.table import print_table


def surface(
    *,
    data: options.Folder,
    json: bool = False,
    method: Literal["spectral", "fit", "network"] = "spectral",
    weights: options.Weights = None,
    device: options.Device = "auto",
    split: options.Split = None,
    points: options.Count = None,
    noise: Annotated[float, arg(metavar="X")] = 0.005,
    outliers: Annotated[float, arg(metavar="X")] = 0.0,
    assignments: options.Assignments = (),
) -> int:
    """Draw clouds from known shapes, mesh them, and score the meshes.

    Args:
        data: A folder of closed meshes, or one in the ShapeNet layout.
        json: Print one JSON object, with every metric, in place of the table.
        method: spectral, or fit or network from Shape As Points.
        weights: For network: a model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        split: The shapes to use. Default: the test shapes if any are listed, or else all.
        points: The size of each cloud. Default: what the network was trained on, or else 20,000.
        noise: The standard deviation of the added noise, for shapes whose longest side is 1.
        outliers: Random draws that replace a point by an outlier, per point. Published: 0.5.
        assignments: Change a setting of fit or network, such as resolution=256.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.surface import evaluate
    from theodolite.tasks.surface.predictor import Surface

    settings = parse_assignments(assignments)
    predictor = Surface(method=method, weights=weights, device=device, settings=settings)
    scores = evaluate(predictor, data, split=split, points=points, noise=noise, outliers=outliers)
    if json:
        print(dumps({**scores.mean, "shapes": scores.shapes, "failed": scores.failed}))
    else:
        columns = {
            **dict.fromkeys(("chamfer_l1", "accuracy", "completeness"), ".5f"),
            "chamfer_l2": ".2e",
            **dict.fromkeys(("f_score", "f_score_15", "f_score_20", "normals", "closed"), ".3f"),
        }
        print_table(scores.shapes | {"mean of the categories": scores.mean}, columns)
        print("lengths are for shapes whose longest side is 1")
    return 1 if scores.failed else 0
