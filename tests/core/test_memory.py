"""Each library runs out of memory in its own way. The user gets the same line."""

import threading

import cv2
import numba
import numpy as np
import onnxruntime
import pytest
import torch
from onnx import parser

from theodolite import TheodoliteError, TheodoliteWarning
from theodolite.core.errors import enough_memory, reading
from theodolite.inference.batch import process_each

TOO_MANY = 2**58


def in_onnx_runtime():
    model = parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]> '
        "zeros (int64[1] size) => (float[N] y) { y = ConstantOfShape(size) }"
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    session.run(None, {"size": np.array([TOO_MANY])})


def in_a_thread():
    before = threading.stack_size(TOO_MANY)
    try:
        threading.Thread().start()
    finally:
        threading.stack_size(before)


FAILURES = {
    "numpy": lambda: np.empty(TOO_MANY),
    "torch": lambda: torch.empty(TOO_MANY),
    "opencv": lambda: cv2.resize(np.zeros((2, 2), np.float32), (2**28, 2**28)),
    "numba": lambda: numba.njit(lambda size: np.empty(size))(TOO_MANY),
    "onnx": in_onnx_runtime,
    "thread": in_a_thread,
}


@pytest.mark.parametrize("library", FAILURES)
def test_in_a_batch_only_that_input_fails(library):
    items = [("large", FAILURES[library]), ("small", lambda: 7)]
    with pytest.warns(TheodoliteWarning, match="large failed: there is not enough memory"):
        report = process_each(items, lambda _, work: work(), total=2)
    assert report.done == {"small": 7}


def test_a_command_gives_one_line(cli, monkeypatch):
    monkeypatch.setattr("theodolite.cli._run", lambda _: FAILURES["torch"]())
    status, _, said = cli("demo")
    assert (status, said.count("\n")) == (2, 1)
    assert said.startswith("error: there is not enough memory")


def test_a_file_is_not_called_damaged_for_it(tmp_path):
    (path := tmp_path / "a.png").touch()
    with pytest.raises(TheodoliteError, match="not enough memory"), reading(path, "", cv2.error):
        FAILURES["opencv"]()


def test_other_errors_pass():
    with pytest.raises(RuntimeError, match="size of tensor"), enough_memory():
        torch.ones(2) + torch.ones(3)
