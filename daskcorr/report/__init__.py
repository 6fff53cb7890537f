"""One self-contained HTML file for a command's results."""
