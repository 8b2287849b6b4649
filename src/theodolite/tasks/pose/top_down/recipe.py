"""How the default network is trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from torch import Tensor, nn

from theodolite.io.model_file import Part
from theodolite.networks.backbone import backbone_and_head, build_backbone, describe_backbone
from theodolite.render.colours import contact_sheet
from theodolite.tasks.pose.config import PoseConfig
from theodolite.tasks.pose.data.sources import AnyPerson, PoseSources
from theodolite.tasks.pose.drawing import draw_skeletons
from theodolite.tasks.pose.loading import WEIGHTS
from theodolite.tasks.pose.skeleton import oks
from theodolite.tasks.pose.top_down import crops
from theodolite.tasks.pose.top_down.augment import Sample, training_sample, validation_sample
from theodolite.tasks.pose.top_down.decode import decode
from theodolite.tasks.pose.top_down.loss import joint_loss
from theodolite.tasks.pose.top_down.network import JointNetwork
from theodolite.training.recipe import Draw, NetworkRecipe, Progress

Batch = dict[str, Tensor]


class JointRecipe(NetworkRecipe[PoseConfig]):
    """Trains the default joint network on crops of labelled people. DETR is not trained."""

    task, weights_reader = "pose", WEIGHTS

    def __init__(self, config: PoseConfig) -> None:
        super().__init__(config)
        self.sources = PoseSources(config.data)
        self.training, self.validation = self.sources.training, self.sources.validation

    def build_backbone(self) -> nn.Module:
        """Build the feature extractor. Override this to train with another."""
        return build_backbone(self.config.backbone, self.config.joint_head.out_layers)

    def build_model(self) -> nn.Module:
        return JointNetwork(self.build_backbone(), self.config.joint_head)

    def prepare(self) -> None:
        self.sources.prepare()

    def transform(self, item: AnyPerson, draw: Draw | None) -> Sample:
        if draw is None:
            return validation_sample(item.load(), self.config.joint_head.crop)
        return training_sample(item.load(), self.config.joint_head.crop, self.sources, draw.rng)

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        return joint_loss(model(batch["crop"]), batch["joints"], batch["present"])

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        """Measure mean OKS: over everyone, and over people whose data set labels all 17 joints."""
        found = decode(model(batch["crop"]))[0].cpu().numpy()
        truth, scale, area = (batch[key].cpu().numpy() for key in ("joints", "scale", "area"))
        truth = np.dstack([truth[..., :2] / scale[:, None], truth[..., 2]])
        similarity = oks(found / scale[:, None], truth, area)
        whole = similarity[batch["present"].isfinite().all(1).cpu().numpy()]
        return {"oks": (similarity.sum(), len(similarity)), "oks_17": (whole.sum(), len(whole))}

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        maps = model(batch["crop"])
        points, present = decode(maps)[0][0].cpu().numpy(), (maps.presence[0] > 0).cpu().numpy()
        people = batch["joints"].cpu().numpy(), np.column_stack([points, present])[None]
        crop = batch["crop"][0].cpu().numpy()
        return {"joints": contact_sheet([draw_skeletons(crop, one) for one in people], columns=2)}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        return backbone_and_head(model)

    def describe(self, model: nn.Module) -> Part:
        settings = {"backbone": asdict(self.config.backbone), **asdict(self.config.joint_head)}
        return Part(
            weights=model.state_dict(),
            architecture={"name": "joint_head", **settings},
            preprocessing={"crops": crops.VERSION},
            backbone=describe_backbone(model.get_submodule("backbone")),
        )
