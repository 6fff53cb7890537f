"""Convolutional networks on IGTD images. This is the only part that needs torch."""

import importlib.util

from daskcorr.errors import MissingExtraError

if importlib.util.find_spec("torch") is None:
    raise MissingExtraError("networks need torch; install it with: pip install torch")

from daskcorr.nn.classifier import IGTDClassifier
from daskcorr.nn.evaluation import cross_validate
from daskcorr.nn.loading import loader
from daskcorr.nn.network import CNN
from daskcorr.nn.scores import compare_models

__all__ = ["CNN", "IGTDClassifier", "compare_models", "cross_validate", "loader"]
