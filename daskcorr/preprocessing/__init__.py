"""From raw expression to what is compared: normalise, log, variable genes, scale and PCA."""
