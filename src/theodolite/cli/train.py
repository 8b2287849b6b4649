"""`theodolite train`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import arg

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError


def train(
    task: options.Task,
    /,
    *,
    output: Annotated[Path, arg(aliases=["-o"], metavar="RUN")],
    preset: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")] = None,
    data: Annotated[str | None, arg(metavar="DIR", help_behavior_hint="")] = None,
    calibration: options.Calibration = (),
    raw_depth: Annotated[str | None, arg(metavar="DIR", help_behavior_hint="")] = None,
    head_model: Annotated[str | None, arg(metavar="PATH", help_behavior_hint="")] = None,
    config: options.File = None,
    assignments: options.Assignments = (),
    init: options.Weights = None,
    steps: options.Count = None,
    seed: options.Count = None,
    workers: options.Count = None,
    checkpoint_every: options.Count = None,
    time_limit: options.Number = None,
    device: Annotated[str | None, arg(metavar="DEVICE", help_behavior_hint="")] = None,
) -> int:
    """Train a network. The same command again resumes the run.

    Args:
        task: What to train.
        output: The run's folder.
        preset: tiny, default, published, or another of the task's. Unset: an existing run's own
            settings, or default; for stereo with --init and --data, adapt.
        data: A folder of training data, whose layout is told from its contents.
        calibration: For stereo: the cameras' calibration, if the frames are not rectified.
        raw_depth: For stereo: a depth camera's own maps, in place of the matcher's.
        head_model: For face: FLAME, or an .npz head model, in place of the default head.
        config: A YAML file of settings. They override the preset's, and flags override them.
        assignments: Change any setting, such as optimizer.lr=3e-4. See a run's config.yaml.
        init: Start from these weights, or from 'default'. They may fit in part.
        steps: Updates in the whole run. A larger number takes a finished run further.
        seed: Of the initial weights, the order of the data and its augmentation.
        workers: Loader processes. They do not change the result.
        checkpoint_every: Steps between checkpoints.
        time_limit: Save and stop after this many seconds.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from theodolite.core.settings import override, parse_assignments, read_settings
    from theodolite.io.run_folder import RunFolder

    module = import_module(f"theodolite.tasks.{task}.config")
    presets = module.PRESETS
    if preset is not None and preset not in presets:
        raise TheodoliteError(f"{task} has no preset '{preset}'; choose from {', '.join(presets)}.")
    usual = "adapt" if init and data and "adapt" in presets else "default"
    layers: list[dict[str, Any]] = []
    if config is not None:
        layers.append(read_settings(config, task=task))
    elif preset is None and (stored := RunFolder(output).config).is_file():
        layers.append(read_settings(stored, task=task) | {"time_limit": None})
    flags = {
        "data.root": data,
        "data.calibration": [*map(str, calibration)] or None,
        "data.raw_depth": raw_depth,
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
    settings = override(presets[preset or usual](), *layers, parse_assignments(assignments), given)

    from theodolite.training.trainer import train as run

    run(module.make_recipe, settings, output)
    return 0
