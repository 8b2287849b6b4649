"""A scene made of mesh pieces, and the steps that render it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import Mesh, unit
from theodolite.render.meshes import rasterise
from theodolite.synthetic.tracing.bvh import Bvh, build_bvh
from theodolite.synthetic.tracing.gbuffer import (
    FAR,
    SUBPIXELS,
    GBuffer,
    SceneArrays,
    antialias,
    fill_gbuffer,
)
from theodolite.synthetic.tracing.light import denoise, pack_lights, shade, trace_light
from theodolite.synthetic.tracing.mipmaps import build_mipmap
from theodolite.synthetic.tracing.parts import Lighting, Piece

_COPLANAR = 1e-5
"""Faces whose depths differ by less than this share are coplanar, and the first one is drawn."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Rendering:
    """A rendered picture, with the exact geometry at each pixel's centre."""

    light: np.ndarray
    """(H, W, 3) linear RGB, for `photography.develop`."""
    coverage: np.ndarray
    """(H, W) alpha: the share of each pixel that is not sky."""
    depth: np.ndarray
    """(H, W) metres along z; infinite for the sky."""
    normals: np.ndarray
    """(H, W, 3) in the camera's frame and facing it; zero for the sky."""
    piece: np.ndarray
    """(H, W) index of the visible piece; -1 for the sky."""


class MeshScene:
    """Pieces joined into one scene. Its first render prepares data that later renders reuse."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces = pieces
        self._starts = np.cumsum([0, *(len(piece.vertices) for piece in pieces)])
        self._owners = np.repeat(np.arange(len(pieces)), [len(piece.faces) for piece in pieces])
        faces = np.concatenate([piece.faces for piece in pieces], dtype=np.int64)
        self._mesh = Mesh(
            vertices=np.concatenate([piece.vertices for piece in pieces], dtype=np.float32),
            faces=(faces + self._starts[self._owners, None]).astype(np.int32),
        )

    def visible(
        self, camera: Camera, position: np.ndarray, world_from_camera: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute only a `Rendering`'s `piece` and `depth`, which is much quicker."""
        (faces,), (depth,) = self._rasterise(camera, position, world_from_camera, [(0, 0)])
        return self._piece_and_depth(faces, depth)

    def render(
        self,
        camera: Camera,
        position: np.ndarray,
        world_from_camera: np.ndarray,
        lighting: Lighting,
        *,
        trace: bool = True,
    ) -> Rendering:
        """Render the scene.

        Args:
            camera: the intrinsics, with a size. Its x is right, y down and z forward.
            position: (3,) the camera's centre.
            world_from_camera: (3, 3) the camera's rotation.
            lighting: the lamps and the sky.
            trace: whether to trace rays for shadows, bounced light and reflections. Without
                them, rendering is several times quicker and has no noise, so two views agree.
        """
        scene, lights = self._arrays, pack_lights(lighting)
        faces, depths = self._rasterise(camera, position, world_from_camera, [(0, 0), *SUBPIXELS])
        piece, depth = self._piece_and_depth(faces[0], depths[0])
        faces, depths = faces.reshape(len(faces), -1), depths.reshape(len(faces), -1)
        rays = np.vstack([(world_from_camera @ np.linalg.inv(camera.matrix)).T, position])
        vectors = np.zeros((3, depth.size, 3), np.float32)
        gbuffer = GBuffer(rays.copy("C"), depth.shape[1], faces[0], depths[0], *vectors)
        fill_gbuffer(scene, gbuffer)

        sharp = soft = np.empty((0, 4), np.float32)
        if trace:
            sharp, soft = trace_light(self._bvh, scene, lights, gbuffer)
            for spacing in (1, 2):
                sharp = denoise(sharp, spacing, gbuffer)
            for spacing in (2, 6, 4, 1):
                soft = denoise(soft, spacing, gbuffer)
        light = shade(scene, lights, gbuffer, sharp, soft)
        light, coverage = antialias(scene, gbuffer, light, faces[1:], depths[1:])
        normals = gbuffer.normals @ np.asarray(world_from_camera, np.float32)
        return Rendering(
            light=light.reshape(*depth.shape, 3),
            coverage=coverage.reshape(depth.shape),
            depth=depth,
            normals=normals.reshape(*depth.shape, 3),
            piece=piece,
        )

    def _rasterise(
        self,
        camera: Camera,
        position: np.ndarray,
        world_from_camera: np.ndarray,
        offsets: Sequence[tuple[float, float]],
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (S, H, W) visible faces and their depths, at S offsets from each pixel's centre."""
        assert camera.size is not None
        projection = world_from_camera @ camera.matrix[[0, 1, 2, 2]].T
        points = (self._mesh.vertices - np.asarray(position, float)) @ projection
        faces, depths = rasterise(
            points, self._mesh.faces, *camera.size, np.array(offsets, float), _COPLANAR
        )
        return faces, np.minimum(depths, FAR, dtype=np.float32)

    def _piece_and_depth(
        self, faces: np.ndarray, depth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.where(faces < 0, -1, self._owners[faces]), np.where(faces < 0, np.inf, depth)

    @cached_property
    def _bvh(self) -> Bvh:
        return build_bvh(self._mesh.vertices[self._mesh.faces])

    @cached_property
    def _arrays(self) -> SceneArrays:
        textures = {id(p.texture): p.texture for p in self._pieces if p.texture is not None}
        longest = max((max(texture.shape) for texture in textures.values()), default=0)
        side = max(64, 1 << (longest - 1).bit_length())
        mipmaps = np.zeros((len(textures), side, 2 * side, 3), np.float32)
        entries = {id(None): (-1, [1.0] * 3)}
        for number, (key, texture) in enumerate(textures.items()):
            mipmaps[number] = build_mipmap(texture, side)
            entries[key] = number, texture[::8, ::8].mean(axis=(0, 1)).tolist()

        mesh, materials = self._mesh, []
        colours, uv = np.zeros((2, *mesh.vertices.shape), np.float32)
        for piece, start, end in zip(self._pieces, self._starts, self._starts[1:], strict=False):
            number, mean = entries[id(piece.texture)]
            materials.append(
                [piece.smooth, number, piece.gloss, piece.roughness, piece.glow, *mean]
            )
            coordinates = piece.vertices if piece.uv is None else piece.uv
            uv[start:end, : coordinates.shape[1]] = coordinates
            colours[start:end] = piece.colour
        return SceneArrays(
            vertices=mesh.vertices,
            faces=mesh.faces,
            owners=self._owners,
            face_normals=unit(mesh.area_vectors),
            vertex_normals=mesh.vertex_normals,
            colours=colours,
            uv=uv,
            materials=np.array(materials, np.float32),
            mipmaps=mipmaps,
        )
