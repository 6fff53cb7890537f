"""Distances, clusters, their stability and IGTD images from expression data, at any size.

`__init__.pyi` lists the public names. Each is imported on first use, so the command starts quickly
and clustering needs no torch.
"""

import lazy_loader

__version__ = "0.1.0"

# No `__all__`, since `import *` would then need torch.
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
