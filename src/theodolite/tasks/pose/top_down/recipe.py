"""How the default network is trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.io.model_file import Part
from theodolite.networks.backbone import backbone_and_head, build_backbone, describe_backbone
from theodolite.render.colours import contact_sheet
from theodolite.tasks.pose.config import PoseConfig
from theodolite.tasks.pose.data.sources import AnyPerson, PoseSources
from theodolite.tasks.pose.drawing import draw_skeletons
from theodolite.tasks.pose.loading import WEIGHTS
from theodolite.tasks.pose.skeleton import JOINTS, oks, stored_skeleton
from theodolite.tasks.pose.top_down import crops
from theodolite.tasks.pose.top_down.augment import Sample, training_sample, validation_sample
from theodolite.tasks.pose.top_down.decode import decode
from theodolite.tasks.pose.top_down.loss import joint_loss
from theodolite.tasks.pose.top_down.network import JointNetwork, transfer_head
from theodolite.training.recipe import Draw, NetworkRecipe, Progress

Batch = dict[str, Tensor]


class JointRecipe(NetworkRecipe[PoseConfig]):
    """Trains the default joint network on crops of labelled people. DETR is not trained."""

    task, weights_reader = "pose", WEIGHTS

    def __init__(self, config: PoseConfig) -> None:
        super().__init__(config)
        self.sources = PoseSources(config.data)
        self.training, self.validation = self.sources.training, self.sources.validation
        self.skeleton = self.sources.skeleton

    def build_backbone(self) -> nn.Module:
        """Build the feature extractor. Override this to train with another."""
        return build_backbone(self.config.backbone, self.config.joint_head.out_layers)

    def build_model(self) -> nn.Module:
        return JointNetwork(self.build_backbone(), self.config.joint_head, self.skeleton)

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        part = WEIGHTS.network(source)
        return transfer_head(part.weights, stored_skeleton(part.settings), self.skeleton)

    def prepare(self) -> None:
        self.sources.prepare()

    def transform(self, item: AnyPerson, draw: Draw | None) -> Sample:
        person, size = item.load().as_skeleton(self.skeleton), self.config.joint_head.crop
        if draw is None:
            return validation_sample(person, size)
        return training_sample(person, size, self.sources, draw.rng)

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        crop, joints = batch["crop"], batch["joints"]
        if (small := self.config.joint_head.small_crop) and progress.step % 2:
            scale = joints.new_tensor([small[1] / crop.shape[2], small[0] / crop.shape[1]])
            places = (joints[..., :2] + 0.5) * scale - 0.5
            joints = torch.cat([places, joints[..., 2:]], dim=2)
            images = crop.permute(0, 3, 1, 2).float()
            images = functional.interpolate(images, small, mode="bilinear", antialias=True)
            crop = images.round().byte().permute(0, 2, 3, 1)
        return joint_loss(model(crop), joints, batch["present"], self.skeleton)

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        """Measure mean OKS: of everyone, and of COCO's 17 joints where a data set labels all."""
        found = decode(model(batch["crop"]), self.skeleton)[0].cpu().numpy()
        truth, scale, area = (batch[key].cpu().numpy() for key in ("joints", "scale", "area"))
        truth = np.dstack([truth[..., :2] / scale[:, None], truth[..., 2]])
        similarity = oks(found / scale[:, None], truth, area, skeleton=self.skeleton)
        scores = {"oks": (similarity.sum(), len(similarity))}
        if set(JOINTS) <= set(self.skeleton.names):
            select, present = self.skeleton.select, batch["present"].cpu().numpy()[..., None]
            whole = np.isfinite(select(present, JOINTS)).all((1, 2))
            body = oks(select(found, JOINTS) / scale[:, None], select(truth, JOINTS), area)
            scores["oks_17"] = body[whole].sum(), whole.sum()
        return scores

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        maps = model(batch["crop"])
        points = decode(maps, self.skeleton)[0][0].cpu().numpy()
        present = (maps.presence[0] > 0).cpu().numpy()
        people = batch["joints"].cpu().numpy(), np.column_stack([points, present])[None]
        crop = batch["crop"][0].cpu().numpy()
        return {
            "joints": contact_sheet(
                [draw_skeletons(crop, self.skeleton.select(one, JOINTS)) for one in people],
                columns=2,
            )
        }

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        return backbone_and_head(model)

    def describe(self, model: nn.Module) -> Part:
        settings = {"backbone": asdict(self.config.backbone), **asdict(self.config.joint_head)}
        settings["skeleton"] = asdict(self.skeleton)
        return Part(
            weights=model.state_dict(),
            architecture={"name": "joint_head", **settings},
            preprocessing={"crops": crops.VERSION},
            backbone=describe_backbone(model.get_submodule("backbone")),
        )
