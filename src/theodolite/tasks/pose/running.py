"""Run the default on arrays: find the people, and place each one's joints. This imports torch."""

from functools import cached_property, partial

import numpy as np
import torch

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import ModelFile, Part, load_exactly
from theodolite.networks.config import BackboneConfig
from theodolite.networks.dinov2 import require_known_backbone
from theodolite.networks.hub import DETR, read_hub_model
from theodolite.tasks.pose import crops
from theodolite.tasks.pose.config import JointHeadConfig
from theodolite.tasks.pose.finder import Found, find_people, look
from theodolite.tasks.pose.heat_maps import decode
from theodolite.tasks.pose.networks.detr import Detr
from theodolite.tasks.pose.networks.joint_network import JointNetwork
from theodolite.tasks.pose.skeleton import JOINTS, oks
from theodolite.training.settings import override

BATCH = 8
"""Crops in one forward pass, which bounds the memory that a crowd takes."""
SAME_PERSON = 0.5
"""The keypoint similarity from which two skeletons are one person."""


class DefaultRunner:
    """DETR and the joint network. Pictures are (H, W, 3) uint8 RGB, and results in their pixels."""

    def __init__(self, model: ModelFile, device: torch.device | str) -> None:
        self.device = torch.device(device)
        self.network = load_joint_network(model.parts["network"]).to(self.device).eval()
        self.network.backbone.merge()

    @cached_property
    def finder(self) -> Detr:
        """Read on first use, since whoever brings boxes does not need it."""
        return Detr.from_hub_weights(read_hub_model(DETR)).to(self.device)

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Everyone's (N, 17, 3) joints and (N,) scores from 0 to 1, best first."""
        boxes, probabilities = self.find(image)
        joints, quality = self._place(image, boxes)
        scores = quality * probabilities
        kept = distinct_people(joints, scores, boxes)
        return joints[kept], scores[kept]

    def find(self, image: np.ndarray) -> Found:
        """The (N, 4) boxes of people as x0, y0, x1, y1, and their (N,) probabilities."""
        return find_people(image, partial(look, self.finder))

    def place(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The (N, 17, 3) joints of the person in each box: x, y and a confidence from 0 to 1."""
        return self._place(image, boxes)[0]

    @torch.inference_mode()
    def _place(self, image: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The joints, and the keypoint similarity to expect of each person's."""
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
        return joints, quality


def load_joint_network(part: Part) -> JointNetwork:
    """Build the network that a model file's part describes, and load it."""
    architecture = dict(part.architecture)
    name = architecture.pop("name", None)
    if name != "joint_head" or part.preprocessing.get("crops") != crops.VERSION:
        raise TheodoliteError(
            f"the weights are for a network that this release cannot run ({name}, with "
            f"{dict(part.preprocessing)}); update Theodolite."
        )
    require_known_backbone(part.backbone)
    backbone = override(BackboneConfig(), architecture.pop("backbone", {}))
    network = JointNetwork(backbone, override(JointHeadConfig(), architecture))
    load_exactly(network, part.weights, "the model file")
    return network


def distinct_people(joints: np.ndarray, scores: np.ndarray, boxes: np.ndarray) -> list[int]:
    """The indices, best first, of the skeletons that do not repeat a better one."""
    areas = 0.5 * (boxes[:, 2:] - boxes[:, :2]).prod(1)
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if not (oks(joints[kept], joints[index], areas[kept], weighted=True) >= SAME_PERSON).any():
            kept.append(int(index))
    return kept
