"""Which known sets of genes each cluster is rich in."""
