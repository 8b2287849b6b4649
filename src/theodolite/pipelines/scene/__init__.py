"""Several tasks on one stereo pair, in one frame."""
