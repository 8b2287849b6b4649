"""`theodolite export`."""

from importlib import import_module

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import check_folder


def export(
    task: options.Task,
    /,
    *,
    output: options.OutputFolder,
    weights: options.Weights = None,
    head_model: options.HeadModel = None,
    assignments: options.Assignments = (),
) -> int:
    """Write each network of a task as an ONNX file, with a description of its inputs beside it.

    Args:
        task: The task whose networks are exported.
        output: The folder for NAME.onnx and NAME.json.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        head_model: For face: the head model that the weights were trained for.
        assignments: Change a setting of a published network, such as rounds=2.
    """
    from theodolite.core.optional import require
    from theodolite.core.settings import parse_assignments
    from theodolite.inference.export import write_onnx

    check_folder(output)
    require("onnxscript", extra="onnx")
    if head_model is not None and task != "face":
        raise TheodoliteError(f"--head-model is for face, not for {task}.")
    load_graphs = import_module(f"theodolite.tasks.{task}.loading").load_graphs
    more = [head_model] if task == "face" else []
    for graph in load_graphs(weights, parse_assignments(assignments), *more):
        path, difference = write_onnx(graph, output)
        print(f"{path}: within {difference:.0e} of PyTorch at a second size", flush=True)
    return 0
