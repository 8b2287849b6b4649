"""Fit a head model to measurements: scans, depth maps and landmarks."""
