"""`theodolite eval face`."""

from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from theodolite.cli import options
from theodolite.cli.eval.table import print_table


def face(
    *,
    data: options.Folder,
    json: bool = False,
    split: Annotated[Literal["val", "test"] | None, options.shown_as("{val,test}")] = None,
    submission: Annotated[Path | None, options.shown_as("DIR")] = None,
    head_model: options.HeadModel = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
) -> int:
    """Score predicted heads against scans, with the mean head as a baseline.

    Args:
        data: NoW, Stirling, scans with photos, or people's photos. The layout is detected.
        json: Print one JSON object instead of the table.
        split: Which of NoW's photo lists to use. Unset: validation.
        submission: Also write each photo's mesh and landmarks here, in the format of NoW's scorer.
        head_model: FLAME's file or folder, or an .npz, if the weights were trained for one.
        weights: A model file, a run, hf://OWNER/REPO/FILE or mica.tar.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from theodolite.core.files import check_folder
    from theodolite.tasks.face.evaluation import evaluate
    from theodolite.tasks.face.predictor import Face

    if submission is not None:
        check_folder(submission)
    predictor = Face(weights=weights, head_model=head_model, device=device)
    scores = evaluate(predictor, data, split=split, submission=submission)
    if json:
        scans = {n: {**ours, "mean_head": scores.mean_head[n]} for n, ours in scores.scans.items()}
        print(dumps({**scans, **scores.people, "photos": scores.photos, "failed": scores.failed}))
        return 1 if scores.failed else 0

    if scores.scans:
        rows: dict[str, dict[str, float]] = {}
        for name, ours in scores.scans.items():
            rows |= {name: ours, f"{name}, mean head": scores.mean_head[name]}
        print_table(rows, dict.fromkeys(("median", "mean", "std", "rmse"), ".2f"))
        print("scan-to-head distances in mm. A few scans can reveal a bug, but not rank methods")
    if people := scores.people:
        print(
            f"two photos of one person give faces {people['same_person_mm']:.2f} mm apart, and of "
            f"two people {people['other_person_mm']:.2f} mm;\n{people['matched_percent']:.1f}% of "
            f"{people['people']} people match their own other photo (the mean head: 0%)"
        )
    if submission is not None:
        print(f"the meshes are in {submission}, in millimetres")
    if scores.failed:
        print(f"{len(scores.failed)} of {scores.photos} photos failed; the mean head replaces them")
    return 1 if scores.failed else 0
