"""Real data sets and generated pairs."""
