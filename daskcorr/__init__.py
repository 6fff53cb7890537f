"""Distances, clusters, their stability and IGTD images from expression data, at any size.

Every name is imported on first use, so the command starts quickly and clustering needs no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from daskcorr import datasets as datasets
    from daskcorr import nn as nn
    from daskcorr import plot as plot
    from daskcorr.annotation.writing import annotate as annotate
    from daskcorr.assignment import assign as assign
    from daskcorr.bootstrap.multiscale import multiscale as multiscale
    from daskcorr.bootstrap.scoring import stability as stability
    from daskcorr.cluster.cuts import cut as cut
    from daskcorr.cluster.estimators import Agglomerative as Agglomerative
    from daskcorr.cluster.estimators import KMedoids as KMedoids
    from daskcorr.cluster.linkage import linkage as linkage
    from daskcorr.cluster.modules import modules as modules
    from daskcorr.cluster.pam import pam as pam
    from daskcorr.cluster.quality import silhouette as silhouette
    from daskcorr.comparison.study import compare as compare
    from daskcorr.comparison.wins import win_counts as win_counts
    from daskcorr.enrichment.gene_sets import gene_sets as gene_sets
    from daskcorr.enrichment.testing import compare_enrichment as compare_enrichment
    from daskcorr.enrichment.testing import enrich as enrich
    from daskcorr.errors import BudgetError as BudgetError
    from daskcorr.errors import ClusterError as ClusterError
    from daskcorr.errors import InputError as InputError
    from daskcorr.errors import MissingExtraError as MissingExtraError
    from daskcorr.errors import StoreError as StoreError
    from daskcorr.igtd.transformer import IGTD as IGTD
    from daskcorr.metrics import Metric as Metric
    from daskcorr.metrics import metric_names as metric_names
    from daskcorr.metrics import register_metric as register_metric
    from daskcorr.pairwise.building import distances as distances
    from daskcorr.pairwise.matrix import Distances as Distances
    from daskcorr.pairwise.neighbors import edge_list as edge_list
    from daskcorr.pairwise.neighbors import neighbors as neighbors
    from daskcorr.pairwise.neighbors import network as network
    from daskcorr.pairwise.sweeps import Reducer as Reducer
    from daskcorr.persistence import load as load
    from daskcorr.persistence import save as save
    from daskcorr.preprocessing.preprocessor import Preprocessor as Preprocessor
    from daskcorr.reading import read as read
    from daskcorr.selection import choose_k as choose_k

_SUBPACKAGES = ("datasets", "nn", "plot")
_HOMES = {
    **dict.fromkeys(("InputError", "BudgetError", "StoreError", "ClusterError"), "errors"),
    "MissingExtraError": "errors",
    "Agglomerative": "cluster.estimators",
    "KMedoids": "cluster.estimators",
    "annotate": "annotation.writing",
    "assign": "assignment",
    "choose_k": "selection",
    "modules": "cluster.modules",
    "IGTD": "igtd.transformer",
    "Distances": "pairwise.matrix",
    "Metric": "metrics",
    "Preprocessor": "preprocessing.preprocessor",
    "Reducer": "pairwise.sweeps",
    "compare": "comparison.study",
    "win_counts": "comparison.wins",
    "cut": "cluster.cuts",
    "distances": "pairwise.building",
    "linkage": "cluster.linkage",
    "load": "persistence",
    "metric_names": "metrics",
    "multiscale": "bootstrap.multiscale",
    "enrich": "enrichment.testing",
    "compare_enrichment": "enrichment.testing",
    "gene_sets": "enrichment.gene_sets",
    "neighbors": "pairwise.neighbors",
    "network": "pairwise.neighbors",
    "edge_list": "pairwise.neighbors",
    "pam": "cluster.pam",
    "read": "reading",
    "register_metric": "metrics",
    "save": "persistence",
    "silhouette": "cluster.quality",
    "stability": "bootstrap.scoring",
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(["__version__", *_SUBPACKAGES, *_HOMES])
