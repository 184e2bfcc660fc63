description: Masks and objects on a CPU, for photos, microscopy and thin structures.
augment: [mirror, turn, shift, rescale, dim, restain, noise, sparse]
augment_below: 200
levels:
  - {name: felzenszwalb, sigma: 0.6, k: 25, min_size: 30, diagonals: false, max_side: 64}
  - {name: felzenszwalb, sigma: 0.3, k: 60, min_size: 50, diagonals: false, halved: true}
  - {name: felzenszwalb, sigma: 0.3, k: 60, min_size: 200, diagonals: false, halved: true}
descriptors:
  filters: {preprocess: [lab]}
  contrast: {preprocess: [lab]}
  lines: {preprocess: [lab]}
  shape: {}
  position: {}
  near: {name: surroundings, octave: 3, reach: 1, preprocess: [lab]}
  far: {name: surroundings, octave: 4, preprocess: [lab]}
  colours: {name: words, of: colour, words: 64, preprocess: [lab]}
  patches: {name: words, of: gradients, words: 256, preprocess: [lab]}
layout: [position]
layout_from: 4
stages:
  scene: none  # The place for a classifier of the whole image; see docs/recipes.md.
  regions:
    levels: [1]
    without: [lines, near, far]
    ancestors: [2, image]
    kernel: {landmarks: 1024, components: 128, sharpness: 0.6, focus: 0.25, l2: 0.15}
    folds: 8
    min_rows: 100
    max_rows: 40000
  segments:
    levels: [0]
    without: [colours, patches]
    context: true
    kernel: {landmarks: 768, components: 128, sharpness: 0.6, focus: 0.5, l2: 0.15}
    folds: 8
    max_rows: 50000
  context:
    levels: [0]
    without: [colours, patches, near, far]
    context: true
    boost:
      learner: {name: tree, depth: 5, feature_share: 0.25, min_weight: 10}
      rounds: 120
      rate: 0.1
      l2: 10
      batch: 20000
      patience: 20
    max_rows: 60000
pixels:
  descriptors:
    filters: {preprocess: [lab]}
    lines: {preprocess: [lab]}
    gradients: {directions: 2, preprocess: [lab]}
  doubt: 0.03
  max_rows: 300000
  mlp: {hidden: [16], steps: 1500, decay: 0.5, noise: 0.15, continues: true}
objects: learned
dense:
  descriptors:
    scale-space: {preprocess: [lab]}
    lines: {preprocess: [lab]}
  context:
    scale-space: {scales: 5, relative: false}
  passes: 2
  max_rows: 400000
  mlp: {hidden: [32, 16], steps: 2000, rate: 0.008, decay: 5, noise: 0.4, relax: 0.07}
strokes:
  levels:
    - {name: felzenszwalb, sigma: 0.6, k: 25, min_size: 30, diagonals: false}
    - {name: felzenszwalb, sigma: 0.3, k: 60, min_size: 50, diagonals: false, halved: true}
    - {name: felzenszwalb, sigma: 0.3, k: 60, min_size: 200, diagonals: false, halved: true}
    - {name: felzenszwalb, sigma: 0.3, k: 300, min_size: 600, diagonals: false, halved: true}
  pixels:
    descriptors:
      standout: {preprocess: [lab]}
      scale-space: {scales: 4, preprocess: [lab]}
      filters: {octaves: 0, preprocess: [lab]}
    logistic: {l2: 0.02, focus: 1.5}
  segments:
    descriptors:
      filters: {preprocess: [lab]}
      contrast: {preprocess: [lab]}
      position: {}
      near: {name: surroundings, octave: 3, reach: 1, preprocess: [lab]}
      far: {name: surroundings, octave: 4, preprocess: [lab]}
    kernel: {landmarks: 96, sharpness: 0.5, l2: 0.5}
    gain: 5
