"""Make docs/images/stereo.jpg: the left view, its disparity and the confidence."""

from PIL import Image
from skimage.data import stereo_motorcycle

from theodolite import Stereo

left, right, _ = stereo_motorcycle()
picture = Image.fromarray(Stereo().predict(left, right).picture())
picture.thumbnail((1500, 1500))
picture.save("docs/images/stereo.jpg", quality=85)
