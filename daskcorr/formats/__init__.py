"""From each kind of file or object to a `Table`."""
