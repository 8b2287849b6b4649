"""Run several tasks on one stereo pair, with all results in the same coordinate frame."""
