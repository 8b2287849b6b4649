import cv2
import numpy as np
import pytest

from tests.scenes import save_pair, texture
from theodolite import Camera
from theodolite.synthetic.tracing import Lighting, MeshScene, Piece
from theodolite.synthetic.worlds.shapes import box

CALIBRATION = "cam0=[420 0 239.5; 0 420 179.5; 0 0 1]\ndoffs=0\nbaseline=150\nwidth=480\nheight=360"


@pytest.fixture(scope="session")
def crate(tmp_path_factory):
    """A pair and its calibration: a crate 1.2 m wide and 0.9 m high, 2 m away, before a wall."""
    boxes = {(0.1, 0.05, 2.1): (0.6, 0.45, 0.1), (0, 0, 3.1): (4, 4, 0.1)}
    tints, pieces = [(1, 0.6, 0.3), (0.5, 0.7, 1)], []
    for number, (centre, half_size) in enumerate(boxes.items()):
        vertices = box().vertices * half_size + centre
        paint = np.float32(texture(256, 256, number) / 255 * tints[number])
        pieces.append(
            Piece(
                vertices=vertices, faces=box().faces, smooth=False, texture=paint, uv=vertices / 2
            )
        )
    scene, lighting = MeshScene(pieces), Lighting(zenith=0, ambient=1)
    camera = Camera(fx=420, fy=420, cx=239.5, cy=179.5, size=(360, 480)).resized((720, 960))
    fine = [scene.render(camera, [x, 0, 0], np.eye(3), lighting, trace=False) for x in (0, 0.15)]
    views = [cv2.resize(view.light**0.5, (480, 360), interpolation=cv2.INTER_AREA) for view in fine]
    folder = tmp_path_factory.mktemp("crate")
    (folder / "calib.txt").write_text(CALIBRATION)
    left, right = save_pair(folder, [cv2.convertScaleAbs(view, alpha=255) for view in views])
    return left, right, folder / "calib.txt"
