"""The default network, `selector`, and the published ones, `crd_fusion` and its `baseline`."""
