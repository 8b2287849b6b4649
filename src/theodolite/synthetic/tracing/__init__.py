"""The renderer of training data. It draws triangle meshes, quickly enough for a CPU.

Visibility is rasterised. Shadows, one diffuse bounce and reflections are ray traced.
"""

from theodolite.synthetic.tracing.parts import Lamp, Lighting, Piece, daylight
from theodolite.synthetic.tracing.scene import MeshScene, Rendering

__all__ = ["Lamp", "Lighting", "MeshScene", "Piece", "Rendering", "daylight"]
