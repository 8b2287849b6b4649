"""Run the default on arrays: find the people, and place each one's joints."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from theodolite.core.errors import TheodoliteError
from theodolite.core.settings import override
from theodolite.io.model_file import Part
from theodolite.networks.backbone import load_for_inference
from theodolite.networks.config import BackboneConfig
from theodolite.networks.hub import DETR, read_hub_model
from theodolite.tasks.pose.config import JointHeadConfig
from theodolite.tasks.pose.people import People
from theodolite.tasks.pose.skeleton import JOINTS, oks
from theodolite.tasks.pose.top_down import crops
from theodolite.tasks.pose.top_down.decode import decode
from theodolite.tasks.pose.top_down.detector import find_people, look
from theodolite.tasks.pose.top_down.detr import Detr
from theodolite.tasks.pose.top_down.network import JointNetwork

BATCH = 8
"""People in one forward pass, which bounds the memory that a crowd takes."""
LEAST_CONFIDENCE = 0.2
"""Of a joint that counts as seen."""
SAME_PERSON = 0.6
"""The keypoint similarity from which two skeletons are one person."""


class DefaultRunner:
    """DETR and the joint network. Pictures are (H, W, 3) uint8 RGB, and results in their pixels."""

    def __init__(self, part: Part, device: torch.device, source: object) -> None:
        self.device = device
        self.network = load_joint_network(part, source).to(device).eval()

    @cached_property
    def finder(self) -> Detr:
        """Read on first use, since whoever brings boxes does not need it."""
        return Detr.from_hub_weights(read_hub_model(DETR)).to(self.device)

    def __call__(self, image: np.ndarray) -> People:
        """Everyone, the surest first."""
        boxes, probabilities = find_people(image, partial(look, self.finder))
        people = self.place(image, boxes)
        return self.distinct(replace(people, scores=people.scores * probabilities))

    @torch.inference_mode()
    def place(self, image: np.ndarray, boxes: np.ndarray) -> People:
        """The person in each of the (N, 4) boxes. A score is the keypoint similarity to expect."""
        joints = np.zeros((len(boxes), len(JOINTS), 3), np.float32)
        quality = np.zeros(len(boxes), np.float32)
        for first in range(0, len(boxes), BATCH):
            batch = slice(first, first + BATCH)
            cut = [crops.cut_out(image, box, self.network.config.crop) for box in boxes[batch]]
            maps = self.network(torch.from_numpy(np.stack([c for c, _ in cut])).to(self.device))
            places, similarity = (values.cpu().numpy() for values in decode(maps))
            presence = maps.presence.sigmoid().cpu().numpy()
            for person, (_, matrix), place in zip(joints[batch], cut, places, strict=True):
                person[:, :2] = crops.move(place, np.linalg.inv(matrix))
            joints[batch, :, 2] = similarity * presence
            # One joint more that is always wrong, so that a stray limb ranks below a person.
            quality[batch] = (similarity * presence).sum(1) / (presence.sum(1) + 1)
        joints[joints[..., 2] < LEAST_CONFIDENCE, 2] = 0
        return People(joints=joints, scores=quality, boxes=boxes.astype(np.float32))

    @staticmethod
    def distinct(people: People) -> People:
        """Those, the surest first, who show a joint and do not repeat a surer skeleton."""
        joints, areas = people.joints, 0.5 * (people.boxes[:, 2:] - people.boxes[:, :2]).prod(1)
        kept: list[int] = []
        for index in np.argsort(-people.scores, kind="stable"):
            repeats = oks(joints[kept], joints[index], areas[kept], weighted=True) >= SAME_PERSON
            if joints[index, :, 2].any() and not repeats.any():
                kept.append(int(index))
        return People(joints=joints[kept], scores=people.scores[kept], boxes=people.boxes[kept])


def load_joint_network(part: Part, source: object) -> JointNetwork:
    """Build the network that a model file's part describes, and load it."""
    architecture = dict(part.architecture)
    name = architecture.pop("name", None)
    if name != "joint_head" or part.preprocessing.get("crops") != crops.VERSION:
        raise TheodoliteError(
            f"the weights are for a network that this release cannot run ({name}, with "
            f"{dict(part.preprocessing)}); update Theodolite."
        )
    backbone = override(BackboneConfig(), architecture.pop("backbone", {}))
    network = JointNetwork(backbone, override(JointHeadConfig(), architecture))
    load_for_inference(network, part, source)
    return network
