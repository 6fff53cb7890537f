# The public names. `__init__.py`, type checkers and the manual all read them from here.

from . import datasets as datasets
from . import nn as nn
from . import plot as plot
from .cluster.estimators import Agglomerative as Agglomerative
from .cluster.estimators import KMedoids as KMedoids
from .cluster.modules import modules as modules
from .cluster.pam.method import pam as pam
from .cluster.quality import silhouette as silhouette
from .cluster.trees.cuts import cut as cut
from .cluster.trees.linkage import linkage as linkage
from .errors import BudgetError as BudgetError
from .errors import ClusterError as ClusterError
from .errors import InputError as InputError
from .errors import MissingExtraError as MissingExtraError
from .errors import StoreError as StoreError
from .igtd.transformer import IGTD as IGTD
from .interpretation.enrich import compare_enrichment as compare_enrichment
from .interpretation.enrich import enrich as enrich
from .interpretation.gene_sets import gene_sets as gene_sets
from .metrics import Metric as Metric
from .metrics import metric_names as metric_names
from .metrics import register_metric as register_metric
from .pairwise.building import distances as distances
from .pairwise.matrix import Distances as Distances
from .pairwise.neighbors.results import edge_list as edge_list
from .pairwise.neighbors.results import neighbors as neighbors
from .pairwise.neighbors.results import network as network
from .pairwise.sweeps import Reducer as Reducer
from .persistence import load as load
from .persistence import save as save
from .preprocessing.preprocessor import Preprocessor as Preprocessor
from .reading import read as read
from .validation.choosing_k import choose_k as choose_k
from .validation.multiscale import multiscale as multiscale
from .validation.stability import stability as stability
from .validation.wins import win_counts as win_counts
from .workflows.analysis import analyse as analyse
from .workflows.analysis import plan as plan
from .workflows.annotation.annotate import annotate as annotate
from .workflows.assignment import assign as assign
from .workflows.compare import compare as compare
from .workflows.reports import write_report as write_report

__version__: str
