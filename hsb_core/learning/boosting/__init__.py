"""Boosting on binned features, for segments, pixels and windows alike."""
