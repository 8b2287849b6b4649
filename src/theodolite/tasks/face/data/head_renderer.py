"""Render random heads of any head model as RGBA cutouts, with their points and coefficients."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from theodolite.geometry import se3
from theodolite.geometry.camera import Camera
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Piece, daylight
from theodolite.tasks.face.data import accessories
from theodolite.tasks.face.data.skin import SkinPainter, eye_texture
from theodolite.tasks.face.data.subjects import TrainingSubject
from theodolite.tasks.face.data.uv_layout import SIDE, UvLayout, to_pixels
from theodolite.tasks.face.head_models.linear import HeadModel

IDENTITY_STD = 1.15
"""Standard deviation of the sampled coefficients. People vary more than a head model does."""
_HAIRS = np.array([(1, 1, 1), (3, 2, 1.3), (8, 4.5, 2.2), (36, 24, 11), (22, 7, 2.5), (40, 40, 39)])
_SMILE = {"mouthSmile": 1.0, "cheekSquint": 0.6, "eyeSquint": 0.4}
_TEETH = {"mouthUpperUp": 0.5, "mouthLowerDown": 0.5, "jawOpen": 0.1}
_ACTIONS = (
    *("jawOpen", "jawOpen mouthLowerDown", "jawOpen mouthFunnel", "jawLeft", "jawRight"),
    *("browDown", "browInnerUp", "browInnerUp browOuterUp", "browOuterUp eyeWide", "noseSneer"),
    *("eyeBlink", "eyeSquint", "cheekPuff", "mouthPucker", "mouthFunnel", "mouthFrown"),
    *("mouthLeft", "mouthRight", "mouthStretch", "mouthPress", "mouthRoll", "mouthShrug"),
    *("mouthUpperUp", "mouthLowerDown", "mouthDimple"),
)
"""Blend shapes that are used together, by the starts of their names."""


class HeadRenderer:
    """Renders heads. Skin textures are procedural, or come from `subjects` that have landmarks."""

    view_width = 0.32
    """Width of the view at the head's distance, in metres."""
    gaze_std = 0.0018, 0.0008
    """How far the irises stray from the fronts of the eyeballs, in metres along x and y."""
    body_shift = 0.0, 0.0, 0.0
    """Moves the neck and the shoulders, in metres."""

    def __init__(self, head: HeadModel, subjects: Sequence[TrainingSubject]) -> None:
        self.head, layout = head, UvLayout.of(head)
        self.skins, self.uv = (
            SkinPainter(layout, subjects),
            (to_pixels(layout.positions) + 0.5) / SIDE,
        )
        centred = head.mean[head.face_mask] - head.mean[head.face_mask].mean(axis=0)
        size_direction = np.tensordot(head.identity_basis[:, head.face_mask], centred, 2)
        self.size_direction = size_direction / np.linalg.norm(size_direction)
        """The direction in coefficient space along which faces get larger."""

    def render(self, rng: np.random.Generator, side: int) -> dict[str, np.ndarray]:
        """Render a (side, side, 4) `picture`, with its (5, 2) `points` and its `identity`.

        Its `expression`, `camera_from_head` in metres and camera `matrix` place any other point.
        """
        head, identity = self.head, rng.normal(0, IDENTITY_STD, self.head.modes).astype(np.float32)
        smile = rng.uniform(0.35, 1.3) * (rng.random() < 0.45)
        expression = self._expression(smile, rng)
        neutral, vertices = head.vertices(identity), head.vertices(identity, expression)
        seven, bald = head.landmarks7(neutral), rng.random() < 0.12
        hair = _HAIRS[rng.choice(6, p=[0.3, 0.25, 0.2, 0.13, 0.04, 0.08])] * rng.uniform(
            0.007, 0.014
        )
        size = float(identity @ self.size_direction) / IDENTITY_STD
        skin = np.sqrt(self.skins.paint(rng, size=size, hair=hair, bald=bald, smile=smile))
        face = Piece(
            vertices=vertices,
            faces=head.triangles[~head.eyeball_mask[head.triangles[:, 0]]],
            texture=skin,
            uv=self.uv,
            gloss=rng.uniform(0, 0.045),
            roughness=rng.uniform(0.28, 0.55),
        )
        tone = skin[SIDE // 2, SIDE // 2 + 35]
        pieces = [face, *self._eyes(vertices, rng), *accessories.mouth(neutral, seven, rng)]
        pieces += accessories.shoulders(seven + self.body_shift, tone, rng)
        if not bald and rng.random() < 0.85:
            pieces.append(accessories.hair(neutral, seven, hair, rng))
        if rng.random() < 0.14:
            pieces += accessories.glasses(seven, rng)

        camera, position, turn = _viewpoint(
            seven.mean(axis=0) + np.array([0, 0.005, -0.04]), side, self.view_width, rng
        )
        view = MeshScene(pieces).render(camera, position, turn, _lighting(turn, rng))
        # Set the exposure for the face, but keep dark skin darker than light skin.
        light = np.where(view.piece[..., None] == 0, view.light, view.light[view.piece == 0].mean())
        grey = rng.uniform(0.4, 1.1) * float(skin[SIDE // 2].mean()) ** 1.3
        shown = np.where(view.coverage[..., None] > 0, view.light, 0) / light.mean()
        colours = develop(shown ** rng.uniform(1, 1.35), grey=grey, metered=1.0)
        seen = (head.points5(vertices) - position) @ turn @ camera.matrix.T
        return {
            "picture": np.dstack([colours, cv2.convertScaleAbs(view.coverage**2, alpha=255)]),
            "points": seen[:, :2] / seen[:, 2:],
            "identity": identity,
            "expression": np.zeros(0) if expression is None else expression,
            "camera_from_head": se3.compose(turn.T, -position @ turn),
            "matrix": camera.matrix,
        }

    def _expression(self, smile: float, rng: np.random.Generator) -> np.ndarray | None:
        """Draw the blend shape weights of a random expression."""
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
        twitch = rng.random(len(names)) < rng.choice([0.0, 0.1])
        twitch &= np.array([not name.startswith(("tongue", "mouthClose")) for name in names])
        return np.array(weights) + twitch * rng.uniform(0, 0.4, len(names))

    def _eyes(self, vertices: np.ndarray, rng: np.random.Generator) -> list[Piece]:
        head = self.head
        faces = head.triangles[head.eyeball_mask[head.triangles[:, 0]]]
        if not len(faces):
            return []
        pupils = head.pupils(vertices)[:, :2]
        own = pupils[(vertices[:, 0] > pupils[:, 0].mean()).astype(int)]
        gaze = rng.normal(0, self.gaze_std)
        uv = (vertices[:, :2] - own - gaze) / 0.032 + 0.5
        texture = np.sqrt(eye_texture(rng))
        eyes = Piece(vertices=vertices, faces=faces, texture=texture, uv=uv)
        return [replace(eyes, gloss=0.02, roughness=0.05)]


class ExpressiveRenderer(HeadRenderer):
    """Renders close-ups that use all of ARKit's blend shapes. These alone turn the eyes."""

    view_width = 0.27
    gaze_std = 0.0, 0.0
    body_shift = 0.0, 0.0, -0.015

    def _expression(self, smile: float, rng: np.random.Generator) -> np.ndarray:
        names = self.head.expression_names
        weights = np.asarray(super()._expression(smile, rng))
        weights[np.char.startswith(names, "eyeLook") | (weights < 0.1)] = 0
        if rng.random() < (0.15 if smile else 0.55):
            for action in rng.choice(_ACTIONS, rng.integers(1, 4), replace=False):
                chosen = np.any([np.char.startswith(names, word) for word in action.split()], 0)
                strengths = rng.uniform(0.2, 0.9) * rng.uniform(0.8, 1.1, len(names))
                if rng.random() < 0.15:
                    chosen &= ~np.char.endswith(names, rng.choice(["Left", "Right"]))
                weights = np.maximum(weights, chosen * strengths)
        right, up = rng.normal(0, [0.3, 0.25]) * (rng.random() < 0.7)
        gaze = {"OutLeft": right, "InRight": right, "InLeft": -right, "OutRight": -right}
        gaze |= {"UpLeft": up, "UpRight": up, "DownLeft": -up, "DownRight": -up}
        for direction, weight in gaze.items():
            weights[names.index(f"eyeLook{direction}")] = weight
        return weights.clip(0, 1.2)


def _viewpoint(
    target: np.ndarray, side: int, width: float, rng: np.random.Generator
) -> tuple[Camera, np.ndarray, np.ndarray]:
    """Draw a camera and its pose: selfie to telephoto, mostly frontal, sometimes in profile."""
    yaw = np.clip(rng.normal(0, rng.choice([0.1, 0.45, 0.85], p=[0.3, 0.45, 0.25])), -1.45, 1.45)
    pitch = rng.normal(0, 0.3 if rng.random() < 0.3 else 0.12)
    turn, distance = rotation(yaw=yaw, pitch=np.pi - pitch), np.exp(rng.normal(0.05, 0.5)) + 0.15
    focal, middle = side * distance / width, (side - 1) / 2
    camera = Camera(fx=focal, fy=focal, cx=middle, cy=middle, size=(side, side))
    return camera, target - distance * turn[:, 2], turn


def _lighting(turn: np.ndarray, rng: np.random.Generator) -> Lighting:
    """Draw the lighting: daylight, or one or two lamps on the camera's side."""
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
