"""Partitioning around medoids."""
