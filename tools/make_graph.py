"""Remake the shipped ONNX graph of a default network, or all those of a task."""

import argparse
from importlib import import_module

from theodolite.inference.export import write_weightless
from theodolite.inference.stored import StoredNetwork

TASKS = "stereo", "normals", "pose", "face"


def default_networks(task: str) -> dict[str, StoredNetwork]:
    """The networks of a task whose graphs are shipped, by the stem of the graph's file."""
    networks = import_module(f"theodolite.tasks.{task}.loading").default_networks()
    return {network.file.stem: network for network in networks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a network, such as joints, or a task")
    name = parser.parse_args().name
    if name in TASKS:
        networks = [*default_networks(name).values()]
    else:
        networks = [known[name] for known in map(default_networks, TASKS) if name in known]
    if not networks:
        parser.error(f"{name} is neither a task nor one of their networks")
    for network in networks:
        difference = write_weightless(network)
        print(f"{network.file}: within {difference:.0e} of PyTorch at a second size", flush=True)


if __name__ == "__main__":
    main()
