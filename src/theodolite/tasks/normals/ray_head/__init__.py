"""The default network: a light head over DINOv2 features and the camera's rays."""
