"""The cores and reducers in torch, for GPUs. It is imported only when a device is asked for."""
