"""Where things are in the folder of a training run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFolder:
    """The paths of a run. None of them need exist."""

    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def log(self) -> Path:
        return self.root / "train.log"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.jsonl"

    @property
    def curves(self) -> Path:
        return self.root / "curves.png"

    @property
    def model(self) -> Path:
        """The last weights."""
        return self.root / "model.safetensors"

    def best(self, rule: str | None = None) -> Path:
        """The best weights by the run's first rule, or by the further rule of that name."""
        return self.root / (f"best-{rule}.safetensors" if rule else "best.safetensors")

    def checkpoint(self, step: int) -> Path:
        return self.root / "checkpoints" / f"step-{step:08}.safetensors"

    def checkpoint_steps(self) -> list[int]:
        """The steps that have a checkpoint, newest first."""
        names = (path.stem for path in self.root.glob("checkpoints/step-*.safetensors"))
        return sorted((int(name[5:]) for name in names if name[5:].isdigit()), reverse=True)

    def preview(self, step: int, name: str) -> Path:
        return self.root / "previews" / f"step-{step:08}-{name}"
