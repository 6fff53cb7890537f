"""The kinds of file that expression data comes in."""
