"""`theodolite train`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import arg

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import check_folder


def train(
    task: options.Task,
    /,
    *,
    output: Annotated[Path, arg(aliases=["-o"], metavar="RUN")],
    preset: Annotated[str | None, options.shown_as("NAME")] = None,
    data: Annotated[str | None, options.shown_as("DIR")] = None,
    calibration: options.Calibration = (),
    raw_depth: Annotated[str | None, options.shown_as("DIR")] = None,
    depth_scale: options.Number = None,
    head_model: Annotated[str | None, options.shown_as("PATH")] = None,
    config: options.File = None,
    assignments: options.Assignments = (),
    init: options.Weights = None,
    steps: options.Count = None,
    seed: options.Count = None,
    workers: options.Count = None,
    checkpoint_every: options.Count = None,
    time_limit: options.Number = None,
    device: Annotated[str | None, options.shown_as("DEVICE")] = None,
) -> int:
    """Train a network. To resume a run, give the same command again.

    Args:
        task: The task to train.
        output: The run folder.
        preset: tiny, default, published, or another preset of the task. Without it, a run keeps
            its settings, and a new one uses default. With --init and --data, stereo and pose use
            adapt.
        data: A folder of training data, whose layout is detected automatically.
        calibration: For stereo: the cameras' calibration, if the frames are not rectified.
        raw_depth: For stereo: a depth camera's maps, to use instead of the matcher's.
        depth_scale: Those maps' value for one metre. Unset: 1000 for integers, and 1 for floats.
        head_model: For face: FLAME, or an .npz head model, to use instead of the default.
        config: A YAML file of settings. They override the preset's, and flags override them.
        assignments: Change any setting, such as optimizer.lr=3e-4. See a run's config.yaml.
        init: Start from these weights, or from 'default'. Those that do not fit are skipped.
        steps: The total number of updates. A larger number continues a finished run.
        seed: The seed of the initial weights, the data order and the augmentation.
        workers: The number of data loader processes. It does not change the result.
        checkpoint_every: The number of steps between checkpoints.
        time_limit: Save and stop after this many seconds.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from theodolite.core.settings import override, parse_assignments, read_settings
    from theodolite.io.run_folder import RunFolder

    check_folder(output)
    module = import_module(f"theodolite.tasks.{task}.config")
    presets = module.PRESETS
    if preset is not None and preset not in presets:
        raise TheodoliteError(f"{task} has no preset '{preset}'; choose from {', '.join(presets)}.")
    chosen = preset or ("adapt" if init and data and "adapt" in presets else "default")
    base = presets[chosen]()
    flags = {
        "data.root": data,
        "data.calibration": [*map(str, calibration)] or None,
        "data.raw_depth": raw_depth,
        "data.depth_scale": depth_scale,
        "head_model": head_model,
        "init": init,
        "steps": steps,
        "seed": seed,
        "workers": workers,
        "checkpoint_every": checkpoint_every,
        "time_limit": time_limit,
        "device": device,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    changes = parse_assignments(assignments), given

    def stored_settings() -> list[dict[str, Any]]:
        if preset is None and config is None and (stored := RunFolder(output).config).is_file():
            return [read_settings(stored, task=task), {"time_limit": None}]
        return []

    from theodolite.training.distributed import from_main
    from theodolite.training.trainer import train as run

    with from_main(stored_settings) as stored:  # Other machines may lack the run folder.
        layers = stored if config is None else [read_settings(config, task=task)]
        if chosen == "adapt" and not stored and hasattr(module, "with_architecture_of"):
            base = module.with_architecture_of(base, init or base.init)
        run(module.make_recipe, override(base, *layers, *changes), output)
    return 0
