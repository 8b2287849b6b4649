"""`theodolite stereo`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError

if TYPE_CHECKING:
    from theodolite.io.images import ImageLike
    from theodolite.tasks.stereo.result import StereoResult

ADAPTING_FRAMES = 8


def stereo(
    left: options.LeftInput,
    right: options.RightInput = None,
    /,
    *,
    output: options.Output,
    method: Literal["network", "matcher"] = "network",
    quantity: Literal["disparity", "depth", "confidence"] = "disparity",
    format: Literal["pfm", "npy", "png", "ply"] = "pfm",
    calibration: options.Calibration = (),
    min_disparity: options.Count = None,
    max_disparity: options.Count = None,
    min_confidence: options.Number = None,
    raw_depth: options.File = None,
    adapt: bool = False,
    consensus: bool = False,
    single_pass: bool = False,
    picture: bool = False,
    skip_existing: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Turn stereo pairs into disparity, depth or point clouds.

    Args:
        left: The left picture, folder or video. Alone, it holds both views.
        right: The right one.
        output: A .pfm, .npy, .png or .ply file; or a folder, which many frames need.
        method: The matcher alone is several times as fast, and less accurate.
        quantity: What a map holds: pixels, metres along z, or 0 to 1.
        format: Of the files in an output folder.
        calibration: The cameras' calibration, for metres. Repeat it if there are two files.
        min_disparity: The least disparity to search. Unset: found from the pair.
        max_disparity: The greatest. Give it if a small, near object is missed.
        min_confidence: Leave less confident pixels unknown. Unset: 0 in maps, 0.3 in clouds.
        raw_depth: A depth camera's own map, or a folder of them, in place of the matcher's.
        adapt: First tune the network to these frames. It takes some seconds and needs no truth.
        consensus: Fuse maps from six viewpoints: more accurate, and ten times as slow.
        single_pass: No consensus, which --adapt otherwise turns on.
        picture: Also write a picture to look at, NAME-picture.png.
        skip_existing: Pass over what has its results already, to resume a batch.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint's folder.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of a published network, such as post_processing=true.
    """
    from theodolite.core.files import refuse_overwriting, write_atomically
    from theodolite.core.settings import parse_assignments
    from theodolite.inference.batch import process_each
    from theodolite.inference.ranks import Ranks
    from theodolite.io.filenames import partners_by_name
    from theodolite.io.footage import Footage, Views, read_pair
    from theodolite.io.images import decode_early, encode_png
    from theodolite.tasks.stereo.predictor import NOTABLE_DRIFT, Stereo
    from theodolite.tasks.stereo.result import OUTPUT_SUFFIXES, check_output

    footage = Footage.find(left, right)
    single = not (left.is_dir() or footage.videos)
    into_folder = not single or output.is_dir() or not output.suffix
    if (
        not single
        and not output.is_dir()
        and (output.exists() or output.suffix.lower() in OUTPUT_SUFFIXES)
    ):
        raise TheodoliteError(
            f"{left} holds many frames, so {output} must be a folder; "
            "--format chooses its files' kind."
        )

    def targets(name: str) -> list[Path]:
        path = output / f"{name or 'frame'}.{format}" if into_folder else output
        return [path, path.with_name(f"{path.stem}-picture.png")] if picture else [path]

    check_output(targets("")[0], quantity, calibrated=bool(calibration))
    depths: dict[str, Path] = {}
    if raw_depth is not None:
        depths = {left.stem: raw_depth} if single else partners_by_name(footage.names, raw_depth)
    inputs = [*footage.files, *depths.values(), *calibration]
    refuse_overwriting((path for name in footage.names for path in targets(name)), inputs)
    predictor = Stereo(
        calibration=calibration,
        method=method,
        weights=weights,
        device=device,
        min_disparity=min_disparity,
        max_disparity=max_disparity,
        min_confidence=min_confidence,
        settings=parse_assignments(assignments),
        consensus=False if single_pass else consensus or None,
    )

    if adapt:
        lessons = {}
        for name, views in footage.sample(ADAPTING_FRAMES):
            with suppress(TheodoliteError):  # A bad frame is reported when its turn comes.
                lessons[name] = read_pair(*views)
        if lessons:
            predictor.adapt(lessons.values(), raw_depths=map(depths.get, lessons))

    def convert(name: str, views: Views) -> None:
        result = predictor.predict(*views, raw_depth=depths.get(name))
        path, *pictures = targets(name)
        shown = {place: encode_png(result.picture()) for place in pictures}
        write_atomically({path: result.encode(path, quantity), **shown})
        if result.drift >= NOTABLE_DRIFT:
            print(
                f"note: {name}: corrected a vertical drift of {result.drift:.1f} px",
                file=sys.stderr,
            )
        print(f"{path}: {summarise(result)}")

    def early(view: "ImageLike | None") -> Any:
        return decode_early(view) if isinstance(view, Path) else view

    with Ranks() as ranks:
        waiting = (
            (name, (early(first), early(second)))
            for name, (first, second) in ranks.share(footage)
            if not (skip_existing and all(path.exists() for path in targets(name)))
        )
        if single:
            for name, views in waiting:
                convert(name, views)
            return 0
        total = -(-len(footage) // ranks.count)
        return 1 if process_each(waiting, convert, total=total, partial=skip_existing).failed else 0


def summarise(result: "StereoResult") -> str:
    """A line of figures with their units. Ranges leave out the extreme hundredths."""
    import numpy as np

    from theodolite.geometry.camera import describe_size
    from theodolite.render.colours import value_range

    trusted = result.confidence >= 0.5
    facts = [describe_size(trusted.shape), f"{trusted.mean():.0%} confident"]
    if trusted.any():
        facts.append(
            "disparity {:.1f} to {:.1f} px".format(*value_range(result.disparity[trusted]))
        )
    if result.rig is not None:
        facts.append(f"baseline {result.rig.baseline:.4g} m")
        if np.isfinite(depths := result.depth[trusted]).any():
            facts.append("depth {:.3g} to {:.3g} m".format(*value_range(depths)))
    return ", ".join(facts)
