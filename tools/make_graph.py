"""Remake the shipped ONNX graph of a default network, or all those of a task.

Pose's networks also get their int8 graphs, which are calibrated on photos of people.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path
from unittest import mock

import onnx
import safetensors.numpy

from theodolite import Pose
from theodolite.core.files import write_atomically
from theodolite.inference.export import write_weightless
from theodolite.inference.stored import StoredNetwork, int8_files
from theodolite.io.filenames import list_files

TASKS = "stereo", "normals", "pose", "face"
INT8 = "joints", "people"
PHOTOS = 20


def default_networks(task: str) -> dict[str, StoredNetwork]:
    """The networks of a task whose graphs are shipped, by the stem of the graph's file."""
    networks = import_module(f"theodolite.tasks.{task}.loading").default_networks()
    return {network.file.stem: network for network in networks}


def write_int8(network: StoredNetwork, photos: list[Path]) -> str:
    """Calibrate a network on the inputs that `Pose` gives it, and write its int8 graph."""
    from quantise import MAX_ERROR, Observer, Quantiser

    model, weights = onnx.load(network.file, load_external_data=False), network.weights()
    observer, usual = Observer(model, weights), StoredNetwork.open

    def observed(self: StoredNetwork, device: str) -> object:
        return observer if self.file == network.file else usual(self, device)

    with mock.patch.object(StoredNetwork, "open", observed):
        pose = Pose(device="cpu")
        for photo in photos:
            pose.predict(photo)
    quantiser = Quantiser(model, weights, observer)
    quantiser.run()
    contents = model.SerializeToString(), safetensors.numpy.save(quantiser.calibration)
    write_atomically(dict(zip(int8_files(network.file), contents, strict=True)))
    errors = quantiser.errors.values()
    return (
        f"{sum(error <= MAX_ERROR for error in errors)} of {len(errors)} linear layers are in "
        f"int8; the worst has a relative error of {max(errors):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a network, such as joints, or a task")
    parser.add_argument(
        "--photos",
        type=Path,
        default=Path(os.environ.get("THEODOLITE_REFERENCE", "."), "data/pose/coco/train"),
        help=f"a folder of photos of people, of which {PHOTOS} calibrate int8 (%(default)s)",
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
    photos = list_files(arguments.photos) if arguments.photos.is_dir() else []
    if len(photos) < PHOTOS and any(network.file.stem in INT8 for network in networks):
        parser.error(f"{arguments.photos} has fewer than {PHOTOS} photos; give --photos")

    for network in networks:
        if not arguments.int8_only:
            difference = write_weightless(network)
            print(f"{network.file}: within {difference:.0e} of PyTorch", flush=True)
        if network.file.stem in INT8:
            summary = write_int8(network, photos[:: len(photos) // PHOTOS][:PHOTOS])
            print(f"{int8_files(network.file)[0]}: {summary}", flush=True)


if __name__ == "__main__":
    main()
