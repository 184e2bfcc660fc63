"""Learning from a few strokes, which are no fair sample of their classes."""
