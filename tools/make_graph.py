"""Remake the shipped ONNX graph of a default network, or all those of a task.

The networks of stereo, normals and pose also get their int8 graphs, calibrated on real pictures.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest import mock

import onnx
import safetensors.numpy

from theodolite import Normals, Pose, Stereo
from theodolite.core.files import write_atomically
from theodolite.inference.export import write_weightless
from theodolite.inference.stored import StoredNetwork, int8_files, used_weights
from theodolite.io.filenames import list_files
from theodolite.tasks.stereo.data.datasets import find_frames

TASKS = "stereo", "normals", "pose", "face"
PHOTOS = 20


def default_networks(task: str) -> dict[str, StoredNetwork]:
    """The networks of a task whose graphs are shipped, by the stem of the graph's file."""
    networks = import_module(f"theodolite.tasks.{task}.loading").default_networks()
    return {network.file.stem: network for network in networks}


def show_photos(task: type[Pose | Normals], folder: Path) -> None:
    predictor, photos = task(device="cpu"), list_files(folder)
    for photo in photos[:: max(len(photos) // PHOTOS, 1)][:PHOTOS]:
        predictor.predict(photo)


def show_pairs(folder: Path) -> None:
    for frame in find_frames(folder):
        Stereo(device="cpu").predict(frame.left, frame.right)


INT8 = {
    **dict.fromkeys(("joints", "people"), (partial(show_photos, Pose), "pose/coco/train")),
    "normals": (partial(show_photos, Normals), "pose/coco/train"),
    **dict.fromkeys(("encoder", "round2", "round3"), (show_pairs, "stereo/train")),
}
"""For each network that has an int8 graph: what runs it, and on which of the reference data."""


def write_int8(network: StoredNetwork, show: Callable[[], None]) -> str:
    """Calibrate a network on the inputs that `show` gives it, and write its int8 graph."""
    from quantise import MAX_ERROR, Observer, Quantiser

    model, usual = onnx.load(network.file, load_external_data=False), StoredNetwork.open_shipped
    weights = used_weights(network.file, network.settings, network.weights)
    observer = Observer(model, weights)

    def observed(self: StoredNetwork, device: str) -> object:
        return observer if self.file == network.file else usual(self, device)

    with mock.patch.object(StoredNetwork, "open_shipped", observed):
        show()
    quantiser = Quantiser(model, weights, observer)
    quantiser.run()
    contents = model.SerializeToString(), safetensors.numpy.save(quantiser.calibration)
    write_atomically(dict(zip(int8_files(network.file), contents, strict=True)))
    good = [error for error in quantiser.errors.values() if error <= MAX_ERROR]
    convolutions = sum(node.op_type == "Conv" for node in quantiser.plan.chain.values())
    return (
        f"{convolutions} convolutions and {len(good)} of {len(quantiser.errors)} linear layers are "
        "in int8"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a network, such as joints, or a task")
    parser.add_argument(
        "--photos", type=Path, help="photos of people, or stereo pairs, in place of the reference's"
    )
    parser.add_argument(
        "--int8-only", action="store_true", help="only the weights' values have changed"
    )
    arguments = parser.parse_args()
    if (name := arguments.name) in TASKS:
        networks = [*default_networks(name).values()]
    else:
        networks = [known[name] for known in map(default_networks, TASKS) if name in known]
    if not networks:
        parser.error(f"{name} is neither a task nor one of their networks")
    has_pictures = arguments.photos or "THEODOLITE_REFERENCE" in os.environ
    if not has_pictures and any(network.file.stem in INT8 for network in networks):
        parser.error("int8 is calibrated on pictures; give --photos, or set THEODOLITE_REFERENCE")

    for network in networks:
        if not arguments.int8_only:
            difference = write_weightless(network)
            print(f"{network.file}: within {difference:.0e} of PyTorch", flush=True)
        if network.file.stem in INT8:
            show, name = INT8[network.file.stem]
            folder = arguments.photos or Path(os.environ["THEODOLITE_REFERENCE"], "data", name)
            summary = write_int8(network, partial(show, folder))
            print(f"{int8_files(network.file)[0]}: {summary}", flush=True)


if __name__ == "__main__":
    main()
