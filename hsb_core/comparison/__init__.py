"""`hsb compare`: variants of recipes, scored fairly on the same images."""
