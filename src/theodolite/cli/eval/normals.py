"""`theodolite eval normals`."""

from json import dumps
from typing import Annotated, Literal

from theodolite.cli import options
from theodolite.cli.eval.table import print_table


def normals(
    *,
    data: options.Folder,
    json: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    split: options.Split = None,
    convention: Annotated[
        Literal["opencv", "opengl", "dsine", "controlnet"] | None,
        options.shown_as("{opencv,opengl,dsine,controlnet}"),
    ] = None,
    depth_method: Literal["fit", "plane", "cross"] = "fit",
    assignments: options.Assignments = (),
) -> int:
    """Score predicted normals against normal maps, or against normals computed from depth maps.

    Args:
        data: A folder of labelled photos. Its layout is detected automatically.
        json: Print one JSON object, with each frame's mean error, instead of the table.
        weights: A model file, a run folder, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        split: Which frames to score. Unset: those outside a train folder, or else all.
        convention: The axes of the labels. Unset: those that each file names, or else dsine.
        depth_method: How depth maps are converted to labels.
        assignments: Change a setting of the network, such as tokens=1000, or rounds=2 for DSINE.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.normals import evaluation
    from theodolite.tasks.normals.config import DepthConfig
    from theodolite.tasks.normals.predictor import Normals

    predictor = Normals(weights=weights, device=device, settings=parse_assignments(assignments))
    scores = evaluation.evaluate(
        predictor, data, split=split, convention=convention, depth=DepthConfig(method=depth_method)
    )
    if json:
        details = {"sets": scores.sets, "frames": scores.frames, "failed": scores.failed}
        print(dumps(scores.pooled | details))
    else:
        rows = scores.sets | ({"all together": scores.pooled} if len(scores.sets) > 1 else {})
        print_table(rows, dict.fromkeys(scores.pooled, ".2f"))
        print(
            f"{len(scores.frames)} frames; errors in degrees; under_N: % of pixels within N degrees"
        )
    return 1 if scores.failed else 0
