"""Render random heads of any head model as cut-outs, with their points and their coefficients."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Piece, daylight
from theodolite.tasks.face.data import accessories as trappings
from theodolite.tasks.face.data.chart import SIDE, Chart, to_pixels
from theodolite.tasks.face.data.skin import Skins, eye_texture
from theodolite.tasks.face.data.subjects import Sitter
from theodolite.tasks.face.head_models.linear import HeadModel

SPREAD = 1.15
"""Of the coefficients. People differ more than a model's draws do."""
_FIELD = 0.32
"""Metres across the picture, at the head."""
_HAIRS = np.array([(1, 1, 1), (3, 2, 1.3), (8, 4.5, 2.2), (36, 24, 11), (22, 7, 2.5), (40, 40, 39)])
_SMILE = {"mouthSmile": 1.0, "cheekSquint": 0.6, "eyeSquint": 0.4}
_TEETH = {"mouthUpperUp": 0.5, "mouthLowerDown": 0.5, "jawOpen": 0.1}


class Studio:
    """Skins are painted, and borrowed from those `sitters` whose photos are outlined."""

    def __init__(self, head: HeadModel, sitters: Sequence[Sitter]) -> None:
        self.head, chart = head, Chart.of(head)
        self.skins, self.uv = Skins(chart, sitters), (to_pixels(chart.places) + 0.5) / SIDE
        arms = head.mean[head.face_mask] - head.mean[head.face_mask].mean(axis=0)
        growth = np.tensordot(head.identity_basis[:, head.face_mask], arms, 2)
        self.growth = growth / np.linalg.norm(growth)
        """The direction among coefficients in which faces get larger."""

    def render(self, rng: np.random.Generator, side: int) -> dict[str, np.ndarray]:
        """A (side, side, 4) `picture`, its (5, 2) `points`, and the head's `identity`."""
        head, identity = self.head, rng.normal(0, SPREAD, self.head.modes).astype(np.float32)
        smile = rng.uniform(0.35, 1.3) * (rng.random() < 0.45)
        neutral, vertices = head.vertices(identity), head.vertices(identity, self._mood(smile, rng))
        seven, bald = head.landmarks7(neutral), rng.random() < 0.12
        hair = _HAIRS[rng.choice(6, p=[0.3, 0.25, 0.2, 0.13, 0.04, 0.08])] * rng.uniform(
            0.007, 0.014
        )
        size = float(identity @ self.growth) / SPREAD
        skin = np.sqrt(self.skins.paint(rng, size=size, hair=hair, bald=bald, smile=smile))
        face = Piece(
            vertices=vertices,
            faces=head.triangles[~head.eyeball_mask[head.triangles[:, 0]]],
            texture=skin,
            uv=self.uv,
            gloss=rng.uniform(0, 0.045),
            roughness=rng.uniform(0.28, 0.55),
        )
        pieces = [face, *self._eyes(vertices, rng), *trappings.mouth(neutral, seven, rng)]
        pieces += trappings.shoulders(seven, skin[SIDE // 2, SIDE // 2 + 35], rng)
        if not bald and rng.random() < 0.85:
            pieces.append(trappings.hair(neutral, seven, hair, rng))
        if rng.random() < 0.14:
            pieces += trappings.glasses(seven, rng)

        camera, position, turn = _viewpoint(
            seven.mean(axis=0) + np.array([0, 0.005, -0.04]), side, rng
        )
        view = MeshScene(pieces).render(camera, position, turn, _lighting(turn, rng))
        # Exposed for the face, whose own colour must still show.
        light = np.where(view.piece[..., None] == 0, view.light, view.light[view.piece == 0].mean())
        grey = rng.uniform(0.4, 1.1) * float(skin[SIDE // 2].mean()) ** 1.3
        shown = np.where(view.coverage[..., None] > 0, view.light, 0) / light.mean()
        colours = develop(shown ** rng.uniform(1, 1.35), grey=grey, metered=1.0)
        seen = (head.points5(vertices) - position) @ turn @ camera.matrix.T
        return {
            "picture": np.dstack([colours, cv2.convertScaleAbs(view.coverage**2, alpha=255)]),
            "points": seen[:, :2] / seen[:, 2:],
            "identity": identity,
        }

    def _mood(self, smile: float, rng: np.random.Generator) -> np.ndarray | None:
        """The weights of an expression."""
        if self.head.expression_basis is None:
            return None
        if not self.head.expression_names:
            return rng.normal(0, smile + 0.1, len(self.head.expression_basis))
        units = {name: smile * share * rng.uniform(0.6, 1.1) for name, share in _SMILE.items()}
        if rng.random() < 0.7:
            units |= {name: smile * share * rng.uniform(0.3, 1.3) for name, share in _TEETH.items()}
        units["eyeBlink"] = 1.0 if rng.random() < 0.08 else 0.35 * rng.random() ** 2
        if rng.random() < 0.1:
            units["jawOpen"] = rng.uniform(0.05, 0.45)
        names = self.head.expression_names
        weights = [sum(w for unit, w in units.items() if name.startswith(unit)) for name in names]
        restless = rng.random(len(names)) < rng.choice([0.0, 0.1])
        restless &= np.array([not name.startswith(("tongue", "mouthClose")) for name in names])
        return np.array(weights) + restless * rng.uniform(0, 0.4, len(names))

    def _eyes(self, vertices: np.ndarray, rng: np.random.Generator) -> list[Piece]:
        head = self.head
        faces = head.triangles[head.eyeball_mask[head.triangles[:, 0]]]
        if not len(faces):
            return []
        pupils = head.pupils(vertices)[:, :2]
        own = pupils[(vertices[:, 0] > pupils[:, 0].mean()).astype(int)]
        gaze = rng.normal(0, [0.0018, 0.0008])
        uv = (vertices[:, :2] - own - gaze) / 0.032 + 0.5
        texture = np.sqrt(eye_texture(rng))
        eyes = Piece(vertices=vertices, faces=faces, texture=texture, uv=uv)
        return [replace(eyes, gloss=0.02, roughness=0.05)]


def _viewpoint(
    target: np.ndarray, side: int, rng: np.random.Generator
) -> tuple[Camera, np.ndarray, np.ndarray]:
    """From a selfie's distance to a long lens's; mostly from the front, and at times in profile."""
    yaw = np.clip(rng.normal(0, rng.choice([0.1, 0.45, 0.85], p=[0.3, 0.45, 0.25])), -1.45, 1.45)
    pitch = rng.normal(0, 0.3 if rng.random() < 0.3 else 0.12)
    turn, distance = rotation(yaw=yaw, pitch=np.pi - pitch), np.exp(rng.normal(0.05, 0.5)) + 0.15
    focal, middle = side * distance / _FIELD, (side - 1) / 2
    camera = Camera(fx=focal, fy=focal, cx=middle, cy=middle, size=(side, side))
    return camera, target - distance * turn[:, 2], turn


def _lighting(turn: np.ndarray, rng: np.random.Generator) -> Lighting:
    """Daylight, or one or two lamps on the camera's side."""
    if rng.random() < 0.3:
        return daylight(rng, up=(0, 1, 0))
    lamps = tuple(
        Lamp(
            position=-3 * turn[:, 2] + rng.normal([0, 1, 0], [2.5, 1.2, 1]) * rng.uniform(0.2, 1.3),
            radius=rng.uniform(0.1, 1.5),
            power=rng.uniform(4, 30) * np.exp(rng.normal(0, 0.05, 3)),
        )
        for _ in range(rng.integers(1, 3))
    )
    walls = np.array([1.0, 0.92, 0.8]) ** rng.normal(0.3, 0.7)
    return Lighting(
        lamps=lamps, up=(0, 1, 0), zenith=walls, horizon=walls, ground=rng.uniform(0.2, 1)
    )
