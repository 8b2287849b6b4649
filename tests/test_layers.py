"""Imports point down the layers, and tasks never import each other."""

import ast
import re
from pathlib import Path

import theodolite

LAYERS = [
    "cli",
    "pipelines",
    "tasks",
    "synthetic",
    "inference",
    "training",
    "networks",
    "io",
    "render",
    "geometry",
    "core",
]
SOURCE = Path(theodolite.__file__).parent


def imports():
    """(importer, imported) within the package, as lists of names less the first."""
    for file in SOURCE.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                for alias in node.names:
                    top, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    if top == "theodolite" and rest != ["__version__"]:
                        yield list(file.relative_to(SOURCE).parts), rest


def test_imports_point_down():
    found = list(imports())
    assert found
    assert [(a, b) for a, b in found if LAYERS.index(a[0]) > LAYERS.index(b[0])] == []


def test_tasks_do_not_import_each_other():
    assert [(a, b) for a, b in imports() if a[0] == b[0] == "tasks" and a[1] != b[1]] == []


def test_the_trainer_and_the_batch_runner_name_no_task():
    tasks = [folder.name for folder in (SOURCE / "tasks").glob("[a-z]*/")]
    for file in [*SOURCE.glob("training/*.py"), *SOURCE.glob("inference/*.py")]:
        text = file.read_text(encoding="utf-8").lower()
        assert not [task for task in tasks if re.search(rf"(?<![a-z]){task}", text)]
