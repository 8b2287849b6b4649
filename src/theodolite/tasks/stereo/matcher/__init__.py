"""The classical matcher: from two images to a checked disparity map, without torch.

`inspection` prepares a pair, using `search_range` and `alignment`. Then `matching` runs `sgm` in
both directions, and removes the mistakes with `holes` and `repeats`. `even_rows` does that for half
of the rows, when no network follows.
"""
