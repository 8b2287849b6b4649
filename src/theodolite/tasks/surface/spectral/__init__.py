"""The default method: orient the points, solve once, and move the mesh onto them.

Lengths are for a scan whose longest side is 1.
"""

from theodolite.tasks.surface.spectral.reconstruction import reconstruct

__all__ = ["reconstruct"]
