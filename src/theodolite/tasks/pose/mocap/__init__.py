"""Motion capture: each person's keypoints and angles over time, in 2D or from several cameras."""
