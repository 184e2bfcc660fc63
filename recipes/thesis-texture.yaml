extends: thesis
description: The thesis's method on texture alone.
descriptors:
  colour: none
