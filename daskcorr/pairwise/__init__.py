"""A distance matrix that need not exist.

A `Source` delivers tiles, from a kernel, memory or a store. `sweeps` cuts work on a source into
tasks and walks their tiles, and a reducer folds each tile while it is in cache. `Distances` adds
the names and the record of how it was made.
"""
