"""Batch processing, runtimes and ONNX export, shared by all tasks."""
