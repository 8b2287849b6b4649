"""A head from photos: the parts for research. For a result, use `theodolite.Face`."""
