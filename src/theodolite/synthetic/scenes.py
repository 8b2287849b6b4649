"""Random scenes: rooms, streets and flying clutter, for a camera at the origin that looks along z.

The world's y points down, like the camera's.
"""

import numpy as np

from theodolite.geometry.rotations import rotation
from theodolite.synthetic.raycast import Scene, Shape, Solid
from theodolite.synthetic.textures import random_stencil, random_texture

TEXTURES = 14
STENCILS = ("outline", "outline", "foliage", "foliage", "fence")


def random_scene(rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    """A scene, and a (3, 3) `world_from_camera` rotation that looks into it."""
    stage = _Stage(rng)
    pitch = (stage.room, stage.street, stage.clutter)[rng.choice(3, p=[0.45, 0.35, 0.2])]()
    scene = Scene(
        stage.solids,
        [random_texture(rng) for _ in range(TEXTURES)],
        [random_stencil(rng, kind) for kind in STENCILS],
        towards_light=rng.normal([0, -1, -0.7], 0.6),
        ambient=rng.uniform(0.3, 0.8),
    )
    return scene, rotation(pitch=pitch, roll=rng.normal(0, 0.03))


class _Stage:
    """Collects solids. Each kind of scene returns the camera's pitch."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.solids: list[Solid] = []

    def room(self) -> float:
        rng = self.rng
        floor, back, yaw = rng.uniform(0.3, 1.3), rng.uniform(2.5, 5), rng.normal(0, 0.3)
        self.add(Shape.BOX, [0, floor + 1, 0], [30, 1, 30], yaw=yaw, seen_from=2)
        self.add(Shape.BOX, [0, 0, back + 1], [30, 30, 1], yaw=yaw, seen_from=back)
        if rng.random() < 0.4:
            side = rng.choice([-1, 1]) * rng.uniform(0.8, 2)
            self.add(Shape.BOX, [side, 0, back], [0.1, 9, 9], yaw=rng.normal(0, 0.1), seen_from=3)
        for _ in range(rng.integers(0, 5)):  # Posters and shelves: edges with little depth.
            along = rng.uniform(-1.5, 1.5)
            centre = [along * np.cos(yaw), rng.uniform(-1, floor), back - along * np.sin(yaw)]
            self.add(Shape.BOX, centre, [*rng.uniform(0.1, 0.6, 2), self.span(0.01, 0.3)], yaw=yaw)
        for _ in range(rng.integers(5, 30)):
            z = rng.uniform(1.3, back)
            x, base = rng.uniform(-0.55, 0.55) * z, floor
            for _ in range(rng.integers(1, 4)):
                half = self.span(0.05, 0.25) * np.exp(rng.normal(0, 0.45, 3))
                self.thing(np.array([x, base - half[1], z]), half, tilt=self.span(0.01, 0.5))
                x, base = x + rng.normal(0, half[0] / 2), base - 2 * half[1]
        return -np.arctan(floor / back) * rng.uniform(0, 1.3)

    def street(self) -> float:
        rng = self.rng
        ground, yaw = rng.uniform(1.2, 2), rng.normal(0, 0.15)
        self.add(Shape.BOX, [0, ground + 1, 0], [300, 1, 300], yaw=yaw, seen_from=7, gloss=0)
        for side in (-1, 1):
            kerb = rng.uniform(2, 7)
            centre = [side * (kerb + 30), ground, 0]
            self.add(Shape.BOX, centre, [30, self.span(0.01, 0.2), 200], yaw=yaw, seen_from=8)
            for z in rng.uniform(6, 70, rng.integers(0, 7)):
                half = rng.uniform([1, 1, 2], [5, 8, 10])
                x = side * (kerb + rng.uniform(0.5, 5) + half[0]) + z * np.tan(yaw)
                self.add(Shape.BOX, [x, ground - half[1], z], half, yaw=yaw)
            for z in rng.uniform(5, 40, rng.integers(0, 7)):
                self.tree(side * (kerb + rng.uniform(0, 5)), ground, z)
            for z in rng.uniform(5, 35, rng.integers(0, 5)):
                self.car(side * rng.uniform(1.8, kerb), ground, z, yaw + rng.normal(0, 0.2))
        for _ in range(rng.integers(2, 14)):
            z, half = rng.uniform(4, 25), rng.uniform([0.15, 0.3, 0.15], [1, 1.5, 0.6])
            self.thing(np.array([rng.uniform(-0.7, 0.7) * z, ground - half[1], z]), half, tilt=0.03)
        return rng.normal(-0.08, 0.06)

    def clutter(self) -> float:
        rng = self.rng
        back = rng.uniform(3, 8)
        self.add(Shape.BOX, [0, 0, back + 1], [40, 40, 1], tilt=0.25, seen_from=back)
        for z in 1 / rng.uniform(1 / back, 0.6, rng.integers(8, 45)):
            half = z * self.span(0.025, 0.15) * np.exp(rng.normal(0, 0.4, 3))
            self.thing(np.array([*rng.uniform(-0.5, 0.5, 2) * z, z]), half, tilt=0.7)
        return 0.0

    def thing(self, centre: np.ndarray, half: np.ndarray, *, tilt: float) -> None:
        """An object of any kind within about the given box."""
        rng = self.rng
        kind = rng.choice(["solid", "lumps", "sticks", "card"], p=[0.5, 0.17, 0.13, 0.2])
        texture = int(rng.integers(1, TEXTURES))
        if kind == "solid":
            shape = Shape(rng.choice(3, p=[0.5, 0.2, 0.3]))
            self.add(shape, centre, half, yaw=rng.normal(0, 0.7), tilt=tilt)
        elif kind == "lumps":
            for _ in range(rng.integers(3, 10)):
                size = half * rng.uniform(0.25, 0.8, 3)
                self.add(Shape.BALL, rng.normal(centre, half / 2), size, tilt=1, texture=texture)
        elif kind == "sticks":
            for _ in range(rng.integers(1, 6)):
                radius = centre[2] * self.span(0.002, 0.012)
                size = [radius, half[1] * rng.uniform(1, 3), radius]
                self.add(
                    Shape.ROD, rng.normal(centre, half / 2), size, tilt=tilt + 0.2, texture=texture
                )
        else:
            stencil = int(rng.integers(len(STENCILS)))
            self.add(
                Shape.CARD, centre, half * 1.6, yaw=rng.normal(0, 0.5), tilt=tilt, stencil=stencil
            )

    def tree(self, x: float, ground: float, z: float) -> None:
        rng = self.rng
        height, radius = self.span(0.3, 5), self.span(0.03, 0.25)
        self.add(Shape.ROD, [x, ground - height / 2, z], [radius, height / 2, radius], tilt=0.03)
        texture = int(rng.integers(1, TEXTURES))
        for _ in range(rng.integers(0, 8)):
            centre = rng.normal([x, ground - height, z], 0.7)
            stencil = STENCILS.index("foliage") + int(rng.integers(2))
            half = rng.uniform(0.6, 2, 3)
            self.add(Shape.CARD, centre, half, tilt=0.5, texture=texture, stencil=stencil, gloss=0)

    def car(self, x: float, ground: float, z: float, yaw: float) -> None:
        rng = self.rng
        for height, half in ((0.55, [0.85, 0.35, 2]), (0.95, [0.8, 0.55, 1.4])):
            shape = Shape.BALL if rng.random() < height - 0.2 else Shape.BOX
            self.add(shape, [x, ground - height, z], half, yaw=yaw, gloss=rng.uniform(0.1, 0.6))

    def add(
        self,
        shape: Shape,
        centre: np.typing.ArrayLike,
        half_size: np.typing.ArrayLike,
        *,
        yaw: float = 0.0,
        tilt: float = 0.0,
        seen_from: float | None = None,
        texture: int | None = None,
        gloss: float | None = None,
        stencil: int | None = None,
    ) -> None:
        """Place a solid, with a texture whose scale suits the distance that it is `seen_from`."""
        rng, centre = self.rng, np.asarray(centre, float)
        if gloss is None:
            gloss = self.span(0.03, 0.4) if rng.random() < 0.25 else 0.0
        pitch, turn, roll = rng.normal(0, tilt, 3)
        self.solids.append(
            Solid(
                shape=shape,
                centre=centre,
                half_size=np.asarray(half_size, float),
                world_from_solid=rotation(pitch=pitch, yaw=yaw + turn, roll=roll),
                texture=int(rng.integers(1, TEXTURES)) if texture is None else texture,
                tile=(seen_from or abs(centre[2])) * self.span(0.12, 0.9),
                gloss=gloss,
                stencil=stencil,
            )
        )

    def span(self, low: float, high: float) -> float:
        """A number whose logarithm is uniform."""
        return float(low * (high / low) ** self.rng.random())
