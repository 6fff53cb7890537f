"""Results written back into an AnnData, in scanpy's conventions."""
