"""From frames with poses to a surface: the TSDF, its mesh, and closed objects."""
