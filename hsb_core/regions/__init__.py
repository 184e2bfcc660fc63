"""The region pipeline: segment, describe, classify in stages, infer, then refine by pixel."""
