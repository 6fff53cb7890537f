"""IGTD: laying features out on a grid, so that a row of a table becomes an image."""
