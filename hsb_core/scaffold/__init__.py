"""`hsb plugins new`: a package, written around one of the `starters`."""
