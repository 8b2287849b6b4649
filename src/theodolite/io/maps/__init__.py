"""Per-pixel maps: disparity and depth in `scalar`, surface normals in `normals`."""
