"""Code that every layer needs: errors, settings, devices, limits, the cache and atomic writes."""
