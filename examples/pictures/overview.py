"""Make the README's picture, from pictures that come with scikit-image.

python examples/pictures/overview.py docs/images/overview.jpg
"""

import sys

import numpy as np
from PIL import Image, ImageOps
from skimage import data

from theodolite import Face, Pose, Rig, Scene

left, right, _ = data.stereo_motorcycle()
rig = Rig(focal_length=994.978, baseline=0.193001, disparity_offset=31.086)
rows = [
    [Scene(calibration=rig).predict(left, right).picture()],
    [Pose().predict(data.camera()).picture(), Face().predict(data.astronaut()).picture()],
]
fitted = [ImageOps.contain(Image.fromarray(np.hstack(row)), (1400, 1400)) for row in rows]
Image.fromarray(np.vstack(fitted)).save(sys.argv[1], quality=85)
