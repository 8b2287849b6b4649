"""Labelled data for normals: real data sets and rendered views."""
