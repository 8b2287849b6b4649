"""Cameras, rigs and point clouds. Frames are x right, y down, z forward; units are metres."""
