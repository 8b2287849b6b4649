"""Cameras, rigs, clouds and meshes. A camera's axes are x right, y down, z forward, in metres."""
