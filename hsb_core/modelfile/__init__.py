"""The model file: one zip of a JSON manifest and `.npy` arrays. Reading it never runs code."""
