"""Accuracy, time and memory of pose, beside the published OpenPose and its decoder.

The pictures are those in `data/pose/coco` under `THEODOLITE_REFERENCE`. The VGG network has
random weights, which take the same time as trained ones.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from measuring import print_table

from theodolite import Pose
from theodolite.io.video import writing_video
from theodolite.tasks.pose import grouping, masks, targets
from theodolite.tasks.pose.config import PRESETS
from theodolite.tasks.pose.datasets import find_pictures
from theodolite.tasks.pose.evaluation import evaluate
from theodolite.tasks.pose.metrics import average_precision
from theodolite.tasks.pose.networks.openpose import OpenPose
from theodolite.tasks.pose.published_config import OpenPoseConfig
from theodolite.tasks.pose.published_recipe import OpenPoseRecipe
from theodolite.tasks.pose.published_running import find_people, run_network
from theodolite.tasks.pose.skeleton import FROM_COCO, to_openpose, with_guesses
from theodolite.training import Draw, Progress, override, train

NARROW = {
    "steps": 1000,
    "openpose": {"width": 0.25, "stages": 2, "batch_norm": True, "size": 184},
    "openpose_training": {"crop": 184, "augment": False},
    "batch.size": 2,
    "optimizer": {"name": "muon", "rate": 3e-3, "groups": {}},
    "schedule": {"kind": "cosine", "warmup": 20},
    "log_every": 100,
}
"""What the published recipe needs to learn ten pictures from nothing, in minutes."""


def coco():
    return Path(os.environ["THEODOLITE_REFERENCE"], "data/pose/coco")


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def perfect_maps(picture, decoder):
    """A stand-in for the network that gives the targets of all labelled people, made once."""
    made = {}

    def run(seen):
        if not made:
            size, people = np.array(picture.size), to_openpose(picture.joints)
            unpadded = np.rint(size * 368 / (size[0] if decoder == "torch" else size.min()))
            ratios = (seen.shape[:2] if decoder == "mindspore" else unpadded) / size
            people[..., :2] = (people[..., :2] + 0.5) * ratios[::-1] - 0.5
            kinds = targets.affinity_fields, targets.heat_maps
            made["maps"] = np.concatenate([make(people, seen.shape[:2]) for make in kinds])
        return made["maps"]

    return run


def decode_perfect_maps(picture, image, decoder):
    """Joints in COCO's order, scores, and the seconds of resizing and decoding."""
    run, config = perfect_maps(picture, decoder), OpenPoseConfig(decoder=decoder, scales=(1,))
    run_once = find_people(run, image, config) if decoder == "fine" else None
    (joints, scores), seconds = timed(find_people, run, image, config)
    del run_once
    return joints[:, FROM_COCO], scores, seconds


def decoders(_):
    """AP on perfect maps, with missing joints left at (0, 0) and with our guesses for them."""
    pictures, rows = find_pictures(coco(), splits=["val"]), []
    for decoder in "fine", "torch", "mindspore":
        found = [decode_perfect_maps(p, p.load(), decoder) for p in pictures]
        plain = average_precision(pictures, [(joints, scores) for joints, scores, _ in found])
        guessed = average_precision(pictures, [(with_guesses(j), s) for j, s, _ in found])
        seconds = np.mean([seconds for *_, seconds in found])
        rows.append((decoder, f"{plain['ap']:.1f}", f"{guessed['ap']:.1f}", f"{1000 * seconds:.1f}"))
    print_table("Decoders on perfect maps", ("decoder", "AP", "with guesses", "ms a picture"), rows)


def speed(_, most=None):
    """The three take turns at each picture. The VGG network sees it 368 px high."""
    pictures, default = find_pictures(coco(), splits=["val"])[:most], Pose(device="cpu")
    network = OpenPose()
    network.draw_as_he()
    vgg = partial(run_network, Pose.__new__(Pose) and network.eval())
    raise SystemExit


def learning(folder):
    """A quarter-width network of two stages, on the first ten pictures of several large people."""
    chosen = [
        picture
        for picture in find_pictures(coco(), splits=["train"])
        if len(picture.areas) > 1
        and masks.usable(picture).all()
        and picture.areas.min() > (0.15 * max(picture.size)) ** 2
    ][:10]
    document, paths = json.loads(chosen[0].source.read_text()), {p.id: p.path for p in chosen}
    document["annotations"] = [a for a in document["annotations"] if a["image_id"] in paths]
    document["images"] = [
        image | {"file_name": str(paths[image["id"]].resolve())}
        for image in document["images"]
        if image["id"] in paths
    ]
    (data := folder / "ten.json").write_text(json.dumps(document))
    config = override(PRESETS["published"](), NARROW, {"data.root": str(data)})
    began = time.process_time()
    weights = train(OpenPoseRecipe, config, folder / "narrow").weights
    print(time.process_time() - began)
