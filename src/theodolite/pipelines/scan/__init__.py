"""From a moving depth or stereo camera to its trajectory and one mesh."""
