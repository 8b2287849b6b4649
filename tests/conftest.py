import os
import runpy
from functools import cache
from pathlib import Path

import pytest
import torch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Generated data goes to a folder of this test run's, for subprocesses too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THEODOLITE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    """Random weights are the same in every run, whichever tests came before."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def reference():
    """Other people's data and the originals' outputs, which are not in the repository."""
    if not os.environ.get("THEODOLITE_REFERENCE"):
        pytest.skip("THEODOLITE_REFERENCE does not name the folder of reference data")
    return Path(os.environ["THEODOLITE_REFERENCE"]).resolve()


@pytest.fixture
def cli(capsys):
    """Run the command in this process: (exit status, standard output, standard error)."""
    from theodolite.cli import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def motorcycle():
    from theodolite.tasks.stereo.data.sample import motorcycle

    return motorcycle()


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """Gives the folder of a task's finished `tiny` run, which is trained once."""
    from theodolite.cli import main

    @cache
    def run(task):
        folder = tmp_path_factory.mktemp(task) / "run"
        assert main(["train", task, "--preset", "tiny", "-o", str(folder)]) == 0
        return folder

    return run


@pytest.fixture(scope="session")
def stand_in(reference):
    """Gives the random tensors on which an original's outputs were recorded."""
    draw = runpy.run_path(reference / "parity/weights.py")["stand_in_weights"]

    def weights(task, name):
        arrays = draw(reference / "parity" / task / f"{name}.keys.json")
        return {key: torch.from_numpy(array) for key, array in arrays.items()}

    return weights
