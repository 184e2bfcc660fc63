"""Labelling by strokes: the `Session`, and the page that `hsb label` serves."""
