import cv2
import numpy as np
import pytest

from tests.scenes import save_pair, texture
from theodolite import Camera
from theodolite.synthetic.raycast import SIZE, Scene, Shape, Solid

CALIBRATION = "cam0=[420 0 239.5; 0 420 179.5; 0 0 1]\ndoffs=0\nbaseline=150\nwidth=480\nheight=360"


@pytest.fixture(scope="session")
def crate(tmp_path_factory):
    """A pair and its calibration: a crate 1.2 m wide and 0.9 m high, 2 m away, before a wall."""
    boxes = {(0.1, 0.05, 2.1): (0.6, 0.45, 0.1), (0, 0, 3.1): (4, 4, 0.1)}
    solids = [
        Solid(
            shape=Shape.BOX,
            centre=np.array(centre),
            half_size=np.array(half_size),
            world_from_solid=np.eye(3),
            texture=number,
            tile=2.0,
        )
        for number, (centre, half_size) in enumerate(boxes.items())
    ]
    tints = (1, 0.6, 0.3), (0.5, 0.7, 1)
    textures = [np.float32(texture(SIZE, SIZE, n) / 255 * tint) for n, tint in enumerate(tints)]
    scene = Scene(solids, textures, [], towards_light=np.array([0, 0, -1.0]), ambient=0.6)
    camera = Camera(fx=420, fy=420, cx=239.5, cy=179.5, size=(360, 480)).resized((720, 960))
    fine = [scene.render(camera, np.array([x, 0, 0]), np.eye(3))[0] for x in (0, 0.15)]
    views = [cv2.resize(view, (480, 360), interpolation=cv2.INTER_AREA) for view in fine]
    folder = tmp_path_factory.mktemp("crate")
    (folder / "calib.txt").write_text(CALIBRATION)
    left, right = save_pair(folder, [cv2.convertScaleAbs(view, alpha=255) for view in views])
    return left, right, folder / "calib.txt"
