"""Hooks, the contracts of components, and how components are found and built."""
