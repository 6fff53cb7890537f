"""The registry of metrics, which feeds the functions, the commands and the tests."""

from dataclasses import replace

from daskcorr.metrics import correlation, distributions, geometric
from daskcorr.metrics.registry import Metric, get_metric, metric_names, register_metric

for _metric in (*correlation.METRICS, *geometric.METRICS, *distributions.METRICS):
    register_metric(replace(_metric, is_trusted=True))

__all__ = ["Metric", "get_metric", "metric_names", "register_metric"]
