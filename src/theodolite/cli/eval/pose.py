"""`theodolite eval pose`."""

from json import dumps
from typing import Annotated

from theodolite.cli import options
from theodolite.cli.eval.table import print_table


def pose(
    *,
    data: options.Folder,
    json: bool = False,
    weights: options.Weights = None,
    detector: Annotated[str | None, options.shown_as("MODEL")] = None,
    true_boxes: bool = False,
    device: options.Device = "auto",
    split: options.Split = None,
    assignments: options.Assignments = (),
) -> int:
    """Score joints against COCO keypoint annotations, with pycocotools.

    Args:
        data: A folder with COCO keypoint files and their pictures, or one such file.
        json: Print one JSON object instead of the table.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        detector: Another person detector: a file or hf://OWNER/REPO.
        true_boxes: Use the labelled boxes, and no detector.
        device: auto, cpu, cuda, cuda:N or mps.
        split: The split to score. By default val, or all if there is no val.
        assignments: Change a setting of OpenPose, such as decoder=torch.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.pose.evaluation import evaluate
    from theodolite.tasks.pose.predictor import Pose
    from theodolite.tasks.pose.selection import MIN_SCORE_FOR_AP

    settings = parse_assignments(assignments)
    predictor = Pose(
        weights=weights,
        detector=detector,
        min_score=MIN_SCORE_FOR_AP,
        device=device,
        settings=settings,
    )
    scores = evaluate(predictor, data, split=split, true_boxes=true_boxes)
    if json:
        only = next(iter(scores.sets.values())) if len(scores.sets) == 1 else {}
        print(dumps(only | vars(scores)))
    else:
        rows = {name: row for name, row in scores.sets.items() if row}
        print_table(rows, dict.fromkeys(("ap", "ap50", "ap75", "ar"), ".1f"))
        print(f"percent, over {scores.pictures} pictures")
    return 1 if scores.failed else 0
