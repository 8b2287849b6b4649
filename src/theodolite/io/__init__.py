"""Readers and writers of the file formats that are not particular to one network.

A reader returns the package's units and image orientation. Normal maps are the exception: their
axes are converted in `tasks.normals`. Data set layouts and JSON results belong to each task, and
`PointCloud` writes its own PLY.
"""
