"""Make the picture in docs/surface.md, from a generated shape.

python examples/pictures/surface.py docs/images/surface.jpg
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from theodolite import Surface
from theodolite.geometry.rotations import rotation
from theodolite.tasks.surface.data.generated import generate_mesh

rng = np.random.default_rng(13)
shape = generate_mesh(rng)
points = shape.sample(20_000, rng)[0]
size = np.ptp(points, axis=0).max()
points += rng.normal(0, 0.003 * size, points.shape)
points[:400] = rng.uniform(points.min(axis=0), points.max(axis=0), (400, 3))
mesh = Surface().predict(points)
print(f"{mesh.summary()}\nThe true volume is {shape.signed_volume():.5g}.")

# Show the points from the same direction as the mesh's first view.
view = (points * [1, -1, -1]) @ (rotation(pitch=0.35) @ rotation(yaw=-0.45)).T
x, y, z = view[np.argsort(-view[:, 2])].T
plt.style.use("dark_background")
figure, (left, right) = plt.subplots(
    1, 2, width_ratios=[1, 3], figsize=(14, 3.9), layout="constrained", facecolor="#202020"
)
left.scatter(x, -y, s=1, c=-z, cmap="viridis", linewidths=0)
left.set_aspect("equal", adjustable="datalim")
left.set_title("Input: 20,000 points")
right.imshow(mesh.picture())
right.set_title("Output: three views of the mesh")
left.axis("off")
right.axis("off")
figure.savefig(sys.argv[1], pil_kwargs={"quality": 85})
