"""3D geometry from ordinary cameras, on an ordinary computer."""

import lazy_loader

from theodolite.core import folders as _folders

__version__ = "0.1.0"

_folders.redirect_unwritable_caches()

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
