description: Every component of hsb-sampler.
levels:
  - {name: quadtree, tolerance: 0.04, preprocess: [median]}
  - {name: quadtree, tolerance: 0.12, preprocess: [median]}
descriptors:
  colour: {}
  binary-patterns: {}
stages:
  segments:
    boost: {method: gentle, learner: fern, rounds: 150, rate: 0.3}
hierarchy: family-vote
