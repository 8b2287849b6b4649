"""The layout of the folder of a training run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFolder:
    """The paths of the files in a run folder, which may not exist yet."""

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
        """The latest weights."""
        return self.root / "model.safetensors"

    def best(self, metric: str | None = None) -> Path:
        """The best weights by the first rule in `best`, or by the later rule on that metric."""
        return self.root / (f"best-{metric}.safetensors" if metric else "best.safetensors")

    def checkpoint(self, step: int) -> Path:
        return self.root / "checkpoints" / f"step-{step:08}.safetensors"

    def checkpoint_steps(self) -> list[int]:
        """List the steps that have a checkpoint, newest first."""
        names = (path.stem for path in self.root.glob("checkpoints/step-*.safetensors"))
        return sorted((int(name[5:]) for name in names if name[5:].isdigit()), reverse=True)

    def preview(self, step: int, name: str) -> Path:
        return self.root / "previews" / f"step-{step:08}-{name}"
