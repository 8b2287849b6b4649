"""The default method: a face detector and a shape regressor over DINOv2 features."""
