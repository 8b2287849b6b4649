"""Read the checkpoints of the published Shape As Points code."""

from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.io.foreign import read_state_dict
from theodolite.io.model_file import Part

URL = "https://s3.eu-central-1.amazonaws.com/avg-projects/shape_as_points/models/ours_noise_005.pt"


def read_published(path: Path) -> dict[str, Part]:
    """Read a checkpoint's tensors, and infer the network's settings from their names and shapes."""
    weights = read_state_dict(path, "a Shape As Points checkpoint")
    if "encoder.fc_c.weight" not in weights:
        raise TheodoliteError(f"{path} is not a Shape As Points checkpoint; check --weights.")
    planes = any(name.startswith("encoder.unet.") for name in weights)
    architecture = {
        "planes": ["xz", "xy", "yz"] if planes else [],
        "unet": any(name.startswith("encoder.unet") for name in weights),
        "width": len(weights["encoder.fc_c.weight"]),
        "offsets": len(weights.get("decoder_offset.fc_out.weight", ())) // 3,
    }
    return {"network": Part(weights=weights, architecture=architecture)}
