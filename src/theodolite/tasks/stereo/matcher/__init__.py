"""The classical half of the default: from two pictures to a checked disparity map, without torch.

`survey` finds the range, `alignment` the vertical offset, `sgm` the matches and `holes` the
mistakes among them. `matching` joins the last two.
"""
