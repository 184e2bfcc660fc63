description: The thesis's method, with its inference fitted on held-out images.
levels:
  - {name: felzenszwalb, sigma: 0.5, k: 500, min_size: 50}
  - {name: felzenszwalb, sigma: 0.75, k: 500, min_size: 200}
  - {name: felzenszwalb, sigma: 0.75, k: 500, min_size: 500}
descriptors:
  colour: {bins: 10}
  gabor: {scales: 4, orientations: 6, bins: 10, preprocess: [equalise]}
overlap: 0.75
stages:
  segments:
    boost: {method: ada, learner: stump, rounds: 200}
    area_weight: 0.5
hierarchy: {name: tree-bp, gamma: fit, scale: fit}
