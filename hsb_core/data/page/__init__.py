"""The labels that `hsb label` saves, in a folder of their own beside the images."""
