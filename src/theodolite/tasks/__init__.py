"""One package for each task. Tasks import the layers below them, never each other."""
