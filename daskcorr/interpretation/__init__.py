"""What clusters mean: the known sets of genes that each is rich in."""
