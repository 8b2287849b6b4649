"""Many inputs through one predictor. It names no task."""
