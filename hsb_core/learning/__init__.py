"""Fitting classifiers to rows of features: cross-fitting, calibration, and the booster."""
