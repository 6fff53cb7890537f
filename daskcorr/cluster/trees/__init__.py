"""Agglomerative trees, and their cuts."""
