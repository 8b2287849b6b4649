"""Surface normals: the parts for research. For a result, use `theodolite.Normals`."""
