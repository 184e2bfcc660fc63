"""Stacks, time series and images larger than memory, which are read a region at a time."""
