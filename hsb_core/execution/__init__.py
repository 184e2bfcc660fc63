"""How work is run: compiled kernels, threads, clusters, progress and safe writes."""
