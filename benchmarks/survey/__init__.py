"""Every public feature through each interface, on many kinds of input, beside a peer."""
