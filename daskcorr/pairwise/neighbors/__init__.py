"""Each profile's nearest others, found without the matrix."""
