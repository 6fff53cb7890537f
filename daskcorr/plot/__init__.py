"""Figures in matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

None draws more than a few thousand marks or a few hundred rows, however large the data.
"""

from daskcorr.plot.clusters import choose_k, consensus, embedding, labels, silhouette, stability
from daskcorr.plot.genes import comparison, modules, terms
from daskcorr.plot.heat import clustermap
from daskcorr.plot.layouts import convergence, cross_validation, images, ranks, saliency
from daskcorr.plot.trees import dendrogram

__all__ = [
    "choose_k",
    "clustermap",
    "comparison",
    "consensus",
    "convergence",
    "cross_validation",
    "dendrogram",
    "embedding",
    "images",
    "labels",
    "modules",
    "ranks",
    "saliency",
    "silhouette",
    "stability",
    "terms",
]
