"""Make docs/images/scene.jpg from scikit-image's motorcycle pair (Middlebury 2014)."""

from PIL import Image

from theodolite import Scene
from theodolite.tasks.stereo.data.sample import MOTORCYCLE_RIG, motorcycle

pair = motorcycle()
scene = Scene(calibration=MOTORCYCLE_RIG).predict(pair.left, pair.right)
picture = Image.fromarray(scene.picture())
picture.thumbnail((1500, 1500))
picture.save("docs/images/scene.jpg", quality=85)
