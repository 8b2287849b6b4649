"""Real data sets, augmentation and generated samples."""
