"""Make docs/images/normals.jpg from scikit-image's coffee photo (Rachel Michetti, CC0)."""

from PIL import Image
from skimage import data

from theodolite import Normals

picture = Image.fromarray(Normals().predict(data.coffee()).picture())
picture.thumbnail((1500, 1500))
picture.save("docs/images/normals.jpg", quality=85)
