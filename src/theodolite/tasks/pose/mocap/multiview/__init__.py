"""From the people that each camera found to their motion in 3D. `reconstruction` has the steps.

Distances are relative to a person's size, which is the diagonal of the box around their keypoints.
So no threshold depends on the image's resolution or on the calibration's unit.
"""
