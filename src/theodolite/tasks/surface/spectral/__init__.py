"""The default method: screened Poisson reconstruction by FFT. It does not use torch."""
