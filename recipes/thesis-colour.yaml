extends: thesis
description: The thesis's method on colour alone.
descriptors:
  gabor: none
