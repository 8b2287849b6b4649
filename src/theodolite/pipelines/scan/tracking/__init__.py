"""Where each frame was taken: odometry, keyframes, loop closure and the pose graph."""
