"""A ray tracer for triangle meshes, quick enough to make training data on a CPU."""

from theodolite.render.tracing.parts import Lamp, Lighting, Piece, daylight
from theodolite.render.tracing.scene import Hits, MeshScene, View

__all__ = ["Hits", "Lamp", "Lighting", "MeshScene", "Piece", "View", "daylight"]
