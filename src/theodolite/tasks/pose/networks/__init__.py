"""The pose networks. They take and return tensors."""
