"""Clustering a `Distances`: PAM, agglomerative trees, their cuts, and quality."""
