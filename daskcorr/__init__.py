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
    from daskcorr.cluster.estimators import Agglomerative as Agglomerative
    from daskcorr.cluster.estimators import KMedoids as KMedoids
    from daskcorr.cluster.modules import modules as modules
    from daskcorr.cluster.pam.method import pam as pam
    from daskcorr.cluster.quality import silhouette as silhouette
    from daskcorr.cluster.trees.cuts import cut as cut
    from daskcorr.cluster.trees.linkage import linkage as linkage
    from daskcorr.errors import BudgetError as BudgetError
    from daskcorr.errors import ClusterError as ClusterError
    from daskcorr.errors import InputError as InputError
    from daskcorr.errors import MissingExtraError as MissingExtraError
    from daskcorr.errors import StoreError as StoreError
    from daskcorr.igtd.transformer import IGTD as IGTD
    from daskcorr.interpretation.enrich import compare_enrichment as compare_enrichment
    from daskcorr.interpretation.enrich import enrich as enrich
    from daskcorr.interpretation.gene_sets import gene_sets as gene_sets
    from daskcorr.metrics import Metric as Metric
    from daskcorr.metrics import metric_names as metric_names
    from daskcorr.metrics import register_metric as register_metric
    from daskcorr.pairwise.building import distances as distances
    from daskcorr.pairwise.matrix import Distances as Distances
    from daskcorr.pairwise.neighbors.results import edge_list as edge_list
    from daskcorr.pairwise.neighbors.results import neighbors as neighbors
    from daskcorr.pairwise.neighbors.results import network as network
    from daskcorr.pairwise.sweeps import Reducer as Reducer
    from daskcorr.persistence import load as load
    from daskcorr.persistence import save as save
    from daskcorr.preprocessing.preprocessor import Preprocessor as Preprocessor
    from daskcorr.reading import read as read
    from daskcorr.validation.choosing_k import choose_k as choose_k
    from daskcorr.validation.multiscale import multiscale as multiscale
    from daskcorr.validation.stability import stability as stability
    from daskcorr.validation.wins import win_counts as win_counts
    from daskcorr.workflows.analysis import analyse as analyse
    from daskcorr.workflows.analysis import plan as plan
    from daskcorr.workflows.annotation.annotate import annotate as annotate
    from daskcorr.workflows.assignment import assign as assign
    from daskcorr.workflows.compare import compare as compare
    from daskcorr.workflows.reports import write_report as write_report

_SUBPACKAGES = ("datasets", "nn", "plot")
_HOMES = {
    **dict.fromkeys(("InputError", "BudgetError", "StoreError", "ClusterError"), "errors"),
    "MissingExtraError": "errors",
    "Agglomerative": "cluster.estimators",
    "KMedoids": "cluster.estimators",
    "analyse": "workflows.analysis",
    "plan": "workflows.analysis",
    "write_report": "workflows.reports",
    "annotate": "workflows.annotation.annotate",
    "assign": "workflows.assignment",
    "choose_k": "validation.choosing_k",
    "modules": "cluster.modules",
    "IGTD": "igtd.transformer",
    "Distances": "pairwise.matrix",
    "Metric": "metrics",
    "Preprocessor": "preprocessing.preprocessor",
    "Reducer": "pairwise.sweeps",
    "compare": "workflows.compare",
    "win_counts": "validation.wins",
    "cut": "cluster.trees.cuts",
    "distances": "pairwise.building",
    "linkage": "cluster.trees.linkage",
    "load": "persistence",
    "metric_names": "metrics",
    "multiscale": "validation.multiscale",
    "enrich": "interpretation.enrich",
    "compare_enrichment": "interpretation.enrich",
    "gene_sets": "interpretation.gene_sets",
    "neighbors": "pairwise.neighbors.results",
    "network": "pairwise.neighbors.results",
    "edge_list": "pairwise.neighbors.results",
    "pam": "cluster.pam.method",
    "read": "reading",
    "register_metric": "metrics",
    "save": "persistence",
    "silhouette": "cluster.quality",
    "stability": "validation.stability",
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
