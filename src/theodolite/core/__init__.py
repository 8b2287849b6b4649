"""What every layer needs: errors, devices, limits, the cache folder and safe writes."""
