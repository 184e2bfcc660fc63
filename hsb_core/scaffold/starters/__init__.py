"""A whole small plugin for each hook: `hsb plugins new` copies one, and the docs show them."""
