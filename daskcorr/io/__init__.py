"""Data in, as one kind of `Table` whatever held it."""
