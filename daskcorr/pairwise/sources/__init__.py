"""Where tiles come from: a kernel, a GPU, memory or a store."""
