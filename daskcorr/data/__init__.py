"""The one kind of `Table` that holds any input, with its names, blocks and scratch copies."""
