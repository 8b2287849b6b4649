"""Run the exported default network for normals, with neither torch nor Theodolite.

theodolite export normals -o onnx/
python examples/normals_without_torch.py onnx/ photo.jpg normals.png
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

FOV_DEG = 60

folder, photo, output = map(Path, sys.argv[1:])
about = json.loads((folder / "normals.json").read_text())
image = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")

size, multiple = np.array(image.size), about["multiple"]
seen = np.rint(size * np.sqrt(about["pixels"] / size.prod()) / multiple).clip(1) * multiple
(fx, fy), (cx, cy) = (
    size.max() / (2 * np.tan(np.radians(FOV_DEG) / 2)) * seen / size,
    seen / 2 - 0.5,
)
inputs = {
    "image": np.asarray(image.resize(seen.astype(int).tolist()))[None],
    "intrinsics": np.array([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]], np.float32),
}
[normals] = onnxruntime.InferenceSession(folder / "normals.onnx").run(["normals"], inputs)

colours = np.rint((normals[0] + 1) * 127.5).astype(np.uint8)
Image.fromarray(colours).resize(image.size).save(output)
