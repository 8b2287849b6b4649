"""How the default network is trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

from theodolite.io.model_file import ModelFile, Part
from theodolite.networks.backbone import describe_backbone
from theodolite.render.colours import contact_sheet
from theodolite.tasks.pose.config import PoseConfig
from theodolite.tasks.pose.data.augment import Sample, plain_sample, training_sample
from theodolite.tasks.pose.data.sources import Sources
from theodolite.tasks.pose.data.subject import Source
from theodolite.tasks.pose.drawing import draw_skeletons
from theodolite.tasks.pose.loading import read_network
from theodolite.tasks.pose.skeleton import oks
from theodolite.tasks.pose.top_down import crops
from theodolite.tasks.pose.top_down.decode import decode
from theodolite.tasks.pose.top_down.loss import joint_loss
from theodolite.tasks.pose.top_down.network import JointNetwork
from theodolite.training.recipe import Data, Draw, Progress, Recipe

Batch = dict[str, Tensor]


class JointRecipe(Recipe[PoseConfig]):
    """Trains on one person a sample, in the labelled box. The finder is left as it is."""

    task = "pose"

    def __init__(self, config: PoseConfig) -> None:
        super().__init__(config)
        self.sources = Sources.find(config.data)

    def build_model(self) -> nn.Module:
        return JointNetwork(self.config.backbone, self.config.joint_head)

    def training_data(self) -> Data:
        return self.sources.training

    def validation_data(self) -> Data:
        return self.sources.validation

    def prepare(self) -> None:
        self.sources.prepare()

    def transform(self, item: Source, draw: Draw | None) -> Sample:
        if draw is None:
            return plain_sample(item.load(), self.config.joint_head.crop)
        return training_sample(
            item.load(), self.config.joint_head.crop, self.sources.props, draw.rng
        )

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        return joint_loss(model(batch["crop"]), batch["joints"], batch["present"])

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        """Mean keypoint similarity: of everyone, and of those whose data set has all 17 joints."""
        found = decode(model(batch["crop"]))[0].cpu().numpy()
        truth, scale, area = (batch[key].cpu().numpy() for key in ("joints", "scale", "area"))
        truth = np.dstack([truth[..., :2] / scale[:, None], truth[..., 2]])
        similarity = oks(found / scale[:, None], truth, area)
        whole = similarity[batch["present"].isfinite().all(1).cpu().numpy()]
        return {"oks": (similarity.sum(), len(similarity)), "oks_17": (whole.sum(), len(whole))}

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        maps = model(batch["crop"])
        places, present = decode(maps)[0][0].cpu().numpy(), (maps.presence[0] > 0).cpu().numpy()
        people = batch["joints"].cpu().numpy(), np.column_stack([places, present])[None]
        crop = batch["crop"][0].cpu().numpy()
        return {"joints": contact_sheet([draw_skeletons(crop, one) for one in people], columns=2)}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        head = [p for name, p in model.named_parameters() if not name.startswith("backbone.")]
        return {"backbone": cast(JointNetwork, model).backbone.parameters(), "head": head}

    def export(self, model: nn.Module) -> ModelFile:
        backbone = cast(JointNetwork, model).backbone
        settings = {"backbone": asdict(self.config.backbone), **asdict(self.config.joint_head)}
        part = Part(
            weights=model.state_dict(),
            architecture={"name": "joint_head", **settings},
            preprocessing={"crops": crops.VERSION},
            backbone=describe_backbone(backbone),
        )
        return ModelFile(task=self.task, parts={"network": part})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        return read_network(source).weights
