"""Multi-person pose: the parts for research. For a result, use `theodolite.Pose`."""
