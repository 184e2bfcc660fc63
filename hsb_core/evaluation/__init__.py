"""Scores for masks and boxes, gathered in memory that does not grow with the data."""
