"""`theodolite eval normals`."""

from json import dumps
from typing import Annotated, Literal

from tyro.conf import arg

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
        arg(metavar="{opencv,opengl,dsine,controlnet}", help_behavior_hint=""),
    ] = None,
    depth_method: Literal["fit", "plane", "cross"] = "fit",
    assignments: options.Assignments = (),
) -> int:
    """Score normals against labels, or against those made from depth maps.

    Args:
        data: A folder of labelled photos, whose layout is told from its contents.
        json: Print one JSON object, with each frame's mean, in place of the table.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        split: Unset: all but the frames in a train folder, if there are others.
        convention: Of the labels. Unset: what each file says, or else dsine.
        depth_method: How depth maps become labels.
        assignments: Change a setting of DSINE, such as rounds=2.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.normals import evaluation
    from theodolite.tasks.normals.dsine.config import DepthConfig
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
        print(f"degrees, and percent under so many, over the pixels of {len(scores.frames)} frames")
    return 1 if scores.failed else 0
