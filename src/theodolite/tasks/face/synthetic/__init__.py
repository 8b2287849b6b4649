"""Rendered portraits of any head model, whose true shape is known."""
