extends: default
description: Better masks, from a pretrained vision transformer. Needs the deep extra.
augment_below: 100  # Each copy is another run of the network.
descriptors:
  deep: {model: facebook/dinov2-small, side: 448, tiled: true}
  deep-summary: {name: deep, model: facebook/dinov2-small, side: 448, tiled: true, components: 32}
  near: none
  far: none
  colours: none
  patches: none
stages:
  regions: none
  segments:
    descriptors: [deep]
    without: []
    context: false
    kernel: {landmarks: 1024, components: none, l2: 0.3, sharpness: 1, focus: 0}
    max_rows: 60000
  context:
    without: [deep]
    boost: {rounds: 200}
pixels:
  passes: 2
  max_rows: 500000
  boost:
    learner: {name: tree, depth: 6, feature_share: 0.3, min_weight: 5}
    rounds: 100
    rate: 0.07
    l2: 20
    batch: 40000
dense:
  also: [deep-summary]
