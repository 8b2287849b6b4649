"""Make docs/images/pose.jpg: skeletons over two of scikit-image's photos, and for ControlNet."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from theodolite import Pose

pose = Pose()
cameraman, astronaut = pose.predict(data.camera()), pose.predict(data.astronaut())
panels = [astronaut.picture(), cameraman.picture(), cameraman.controlnet()]
path = Path(__file__).parents[2] / "docs/images/pose.jpg"
Image.fromarray(np.hstack(panels)).resize((1200, 400), Image.LANCZOS).save(path, quality=85)
