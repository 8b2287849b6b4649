"""Real data sets and generated shapes, for training and evaluation."""
