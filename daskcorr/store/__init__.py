"""All that is written: stores, output folders and checkpoints, under one lock and one guard."""
