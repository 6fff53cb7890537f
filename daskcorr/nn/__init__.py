"""Convolutional networks on IGTD images. This is the only part that needs torch."""

import importlib.util

from daskcorr.errors import MissingExtraError

if importlib.util.find_spec("torch") is None:
    raise MissingExtraError("networks need torch; install it with: pip install torch")

from daskcorr.nn.evaluation import cross_validate
from daskcorr.nn.loading import loader
from daskcorr.nn.network import CNN

__all__ = ["CNN", "cross_validate", "loader"]
