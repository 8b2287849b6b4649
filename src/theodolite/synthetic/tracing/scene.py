"""Pieces joined into a scene, and pictures of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.synthetic.tracing.hierarchy import build_hierarchy
from theodolite.synthetic.tracing.light import Lights, compose, gather, smooth
from theodolite.synthetic.tracing.mipmaps import pyramid
from theodolite.synthetic.tracing.parts import Lighting, Piece
from theodolite.synthetic.tracing.surfaces import (
    Surfaces,
    describe,
    find_normals,
    look,
    soften_outlines,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Hits:
    """What the ray through each pixel's centre meets."""

    depth: np.ndarray
    """(H, W) metres along z; infinite for the sky."""
    piece: np.ndarray
    """(H, W) index among the scene's pieces; -1 for the sky."""
    face: np.ndarray
    """(H, W) index among that piece's faces."""
    weights: np.ndarray
    """(H, W, 3), of that face's corners."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Rendering(Hits):
    """A picture of a scene."""

    light: np.ndarray
    """(H, W, 3) linear RGB, for `photography.develop`."""
    coverage: np.ndarray
    """(H, W): the share of each pixel that is not sky, to lay the picture over another."""
    normals: np.ndarray
    """(H, W, 3) in the camera's frame and facing it; zero for the sky."""


class MeshScene:
    """Making one sorts its triangles, so take several views of it where they will do."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        starts = np.cumsum([0, *(len(piece.vertices) for piece in pieces)])
        self._first_faces = np.cumsum([0, *(len(piece.faces) for piece in pieces)])
        self._owners = np.repeat(np.arange(len(pieces), dtype=np.int32), np.diff(self._first_faces))
        self._vertices = np.concatenate([piece.vertices for piece in pieces], dtype=np.float32)
        faces = np.concatenate([piece.faces for piece in pieces], dtype=np.int64)
        self._faces = (faces + starts[self._owners, None]).astype(np.int32)
        self._hierarchy = build_hierarchy(self._vertices[self._faces])

    def look(self, camera: Camera, position: np.ndarray, world_from_camera: np.ndarray) -> Hits:
        """Only what is seen, at a fraction of the cost of a picture. The camera needs a size."""
        assert camera.size is not None
        eye = _eye(camera, position, world_from_camera)
        return self._hits(camera.size, *look(self._hierarchy, eye, *camera.size))

    def render(
        self,
        camera: Camera,
        position: np.ndarray,
        world_from_camera: np.ndarray,
        lighting: Lighting,
    ) -> Rendering:
        """The picture of a camera (x right, y down, z forward), which needs a size."""
        assert camera.size is not None
        size, width, eye = camera.size, camera.size[1], _eye(camera, position, world_from_camera)
        hierarchy, surfaces, lights = self._hierarchy, self._surfaces, _lights(lighting)
        seen, depths, weights = look(hierarchy, eye, *size)
        hits = self._hits(size, seen, depths, weights)
        points, normals, colours = describe(surfaces, eye, width, seen, depths, weights)
        self._paint(hits, colours.reshape(*size, 3))

        sharp, soft = gather(hierarchy, surfaces, lights, eye, width, seen, points, normals)
        for spacing in (1, 2):
            sharp = smooth(sharp, spacing, width, points, normals, depths)
        for spacing in (2, 6, 4, 1):
            soft = smooth(soft, spacing, width, points, normals, depths)
        light = compose(surfaces, lights, eye, width, seen, points, normals, colours, sharp, soft)
        light, coverage = soften_outlines(
            hierarchy, surfaces, eye, width, seen, depths, normals, light
        )
        return Rendering(
            **vars(hits),
            light=light.reshape(*size, 3),
            coverage=coverage.reshape(size),
            normals=(normals @ np.asarray(world_from_camera, np.float32)).reshape(*size, 3),
        )

    def _hits(
        self, size: tuple[int, int], seen: np.ndarray, depths: np.ndarray, weights: np.ndarray
    ) -> Hits:
        piece = np.where(seen >= 0, self._owners[seen], -1)
        return Hits(
            depth=np.where(seen >= 0, depths, np.float32(np.inf)).reshape(size),
            piece=piece.reshape(size),
            face=np.where(seen >= 0, seen - self._first_faces[piece], -1).reshape(size),
            weights=weights.reshape(*size, 3),
        )

    def _paint(self, hits: Hits, colours: np.ndarray) -> None:
        for index, piece in enumerate(self.pieces):
            if piece.paint is not None and (shown := hits.piece == index).any():
                values = piece.vertices if piece.coordinates is None else piece.coordinates
                corners = values[piece.faces[hits.face[shown]]]
                colours[shown] *= piece.paint((hits.weights[shown][:, None] @ corners)[:, 0])

    @cached_property
    def _surfaces(self) -> Surfaces:
        face_normals, vertex_normals, areas = find_normals(self._vertices, self._faces)
        textures = {id(p.texture): p.texture for p in self.pieces if p.texture is not None}
        longest = max((max(texture.shape) for texture in textures.values()), default=0)
        side = max(64, 1 << (longest - 1).bit_length())
        pyramids = np.zeros((len(textures), side, 2 * side, 3), np.float32)
        looks = {}
        for number, (key, texture) in enumerate(textures.items()):
            pyramids[number] = pyramid(texture, side)
            looks[key] = number, texture[::8, ::8].mean(axis=(0, 1))

        uv, materials = np.zeros((len(self._faces), 7), np.float32), []
        for piece, first in zip(self.pieces, self._first_faces, strict=False):
            number, mean = looks.get(id(piece.texture), (-1, np.ones(3)))
            materials.append(
                [piece.smooth, number, piece.gloss, piece.roughness, piece.glow, *mean]
            )
            if piece.texture is not None:
                uv[first : first + len(piece.faces), :6] = _corner_uv(piece).reshape(-1, 6)
        (au, av), (bu, bv) = (uv[:, 2:4] - uv[:, :2]).T, (uv[:, 4:6] - uv[:, :2]).T
        uv[:, 6] = np.sqrt(np.abs(au * bv - av * bu) / (areas + 1e-12))
        colours = [np.broadcast_to(piece.colour, piece.vertices.shape) for piece in self.pieces]
        return Surfaces(
            faces=self._faces,
            owners=self._owners,
            face_normals=face_normals,
            vertex_normals=vertex_normals,
            colours=np.ascontiguousarray(np.concatenate(colours), np.float32),
            uv=uv,
            materials=np.array(materials, np.float32),
            pyramids=pyramids,
        )


def _corner_uv(piece: Piece) -> np.ndarray:
    uv = piece.vertices if piece.uv is None else piece.uv
    corners = uv if uv.ndim == 3 else uv[piece.faces]
    if corners.shape[2] == 2:
        return corners
    a, b = (corners[:, 1] - corners[:, 0]).T, (corners[:, 2] - corners[:, 0]).T
    faced = np.abs(a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]]).argmax(axis=0)
    return np.take_along_axis(corners, np.array([[2, 1], [0, 2], [0, 1]])[faced, None], axis=2)


def _eye(camera: Camera, position: np.ndarray, world_from_camera: np.ndarray) -> np.ndarray:
    rays = world_from_camera @ np.linalg.inv(camera.matrix)
    return np.ascontiguousarray(np.vstack([rays.T, position]), float)


def _lights(lighting: Lighting) -> Lights:
    sky = [lighting.up, lighting.zenith, lighting.horizon, lighting.ground, lighting.ambient]
    lamps = [
        np.hstack([lamp.position, np.broadcast_to(lamp.power, 3), lamp.radius])
        for lamp in lighting.lamps
    ]
    return Lights(
        sky=np.array([np.broadcast_to(row, 3) for row in sky], float),
        lamps=np.array(lamps, float).reshape(-1, 7),
    )
