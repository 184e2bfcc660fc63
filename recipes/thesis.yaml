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
    boost:
      method: ada
      learner: {name: stump, feature_share: 0.3}
      rounds: 1500
      rate: 0.5
    area_weight: 0.75
# `root: 0` leaves the trees apart, as the thesis does.
hierarchy: {name: tree-bp, gamma: fit, scale: fit, root: fit}
