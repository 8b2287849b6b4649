"""Motion files: TRC for OpenSim, BVH for Blender, and tables."""
