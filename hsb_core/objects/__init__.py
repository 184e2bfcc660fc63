"""From a mask to a table of objects: separating, joining and measuring them."""
