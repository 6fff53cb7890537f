"""How far clusters can be trusted: the bootstrap, and the choice of k."""
