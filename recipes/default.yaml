description: The most accurate masks on a CPU, for photos, microscopy and thin structures.
augment: [mirror, crop]
levels:
  - {name: felzenszwalb, sigma: 0.6, k: 25, min_size: 30, diagonals: false}
  - {name: felzenszwalb, sigma: 0.6, k: 100, min_size: 200, diagonals: false}
  - {name: felzenszwalb, sigma: 0.6, k: 300, min_size: 800, diagonals: false}
descriptors:
  filters: {preprocess: [lab]}
  gradients: {preprocess: [lab]}
  lines: {preprocess: [lab]}
  contrast: {preprocess: [lab]}
  shape: {}
  position: {}
  colours: {name: words, of: colour, words: 64, preprocess: [lab]}
  textons: {name: words, of: texture, words: 128, preprocess: [lab]}
  patches: {name: words, of: gradients, words: 256, preprocess: [lab]}
stages:
  scene:
    levels: [image]
    without: [shape, position, contrast]
    kernel: {l2: 0.3}
    folds: 8
    min_images: 20
  regions:
    levels: [1]
    ancestors: [2, image]
    kernel: {landmarks: 1024, l2: 0.3}
    max_rows: 40000
  segments:
    levels: [0]
    without: [colours, textons, patches]
    ancestors: [1]
    context: true
    boost: &trees
      learner: {name: tree, depth: 5, feature_share: 0.25, min_weight: 2}
      rounds: 200
      rate: 0.1
      l2: 10
      batch: 20000
      patience: 30
  context:
    levels: [0]
    without: [colours, textons, patches]
    context: true
    boost: *trees
pixels:
  descriptors:
    filters: {preprocess: [lab]}
    lines: {preprocess: [lab]}
  boost:
    learner: {name: tree, depth: 5, feature_share: 0.5, min_weight: 5}
    rounds: 80
    rate: 0.15
    l2: 20
    batch: 30000
    patience: 20
