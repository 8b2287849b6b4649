"""A ray tracer for triangle meshes, quick enough to make training data on a CPU."""

from theodolite.synthetic.tracing.parts import Lamp, Lighting, Piece, daylight
from theodolite.synthetic.tracing.scene import Hits, MeshScene, Rendering

__all__ = ["Hits", "Lamp", "Lighting", "MeshScene", "Piece", "Rendering", "daylight"]
