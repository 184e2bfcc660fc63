extends: thesis
description: The thesis's method on regular grids.
levels:
  - {name: grid, size: 16}
  - {name: grid, size: 32}
  - {name: grid, size: 64}
