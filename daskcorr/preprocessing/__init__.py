"""From raw expression to what is compared: filter, normalise, log, select, impute, scale, PCA."""
