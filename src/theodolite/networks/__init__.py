"""Backbones and layers that several tasks share, and the loading of weights."""
