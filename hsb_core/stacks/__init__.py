"""Stacks, time series and large images, done in planes and tiles by the 2-D engine.

probing > planes, from up to three sides > fusion > labels > pieces > linking > objects
"""
