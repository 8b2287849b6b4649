"""Make `docs/images/face.jpg`: the head of scikit-image's astronaut (NASA, public domain)."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from theodolite import Face

photo = np.asarray(Image.fromarray(data.astronaut()[:280, 90:370]).resize((512, 512)))
picture = np.hstack([photo, Face().predict(photo).picture()])
Image.fromarray(picture).save(Path(__file__).parents[2] / "docs/images/face.jpg", quality=85)
