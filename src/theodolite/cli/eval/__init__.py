"""`theodolite eval`: a command for each task."""
