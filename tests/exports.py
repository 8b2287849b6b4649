"""Run an exported file as a user without Theodolite would."""

import json

import onnxruntime


def run(file, **inputs):
    """The outputs by name, once they and the inputs are found to be as described."""
    about = json.loads(file.with_suffix(".json").read_text())
    inputs = {name: inputs[name] for name in about["inputs"]}
    outputs = onnxruntime.InferenceSession(file).run([*about["outputs"]], inputs)
    arrays, ports = [*inputs.values(), *outputs], about["inputs"] | about["outputs"]
    for array, port in zip(arrays, ports.values(), strict=True):
        assert array.dtype == port["type"] != "float64"
        assert all(
            told in (None, side) for told, side in zip(port["shape"], array.shape, strict=True)
        )
    return dict(zip(about["outputs"], outputs, strict=True))
