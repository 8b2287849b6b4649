"""Random worlds and people to train on, and their renderer. Lengths are metres, and y is up."""
