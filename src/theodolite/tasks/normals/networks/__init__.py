"""The networks. Their normals point away from the camera: x right, y down, z forward."""
