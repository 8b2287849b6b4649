"""3D geometry from ordinary cameras, on an ordinary computer."""
