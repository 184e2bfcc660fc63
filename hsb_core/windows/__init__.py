"""The window pipeline: a pyramid, channels pooled in cells, a classifier at every place."""
