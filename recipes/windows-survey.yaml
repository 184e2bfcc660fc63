description: The survey's boosted detector, on 13 filters x 30 templates x 2 moments.
pipeline: windows
descriptors:
  survey-moments: {}
classifier: {name: boosted, templates: survey, depth: 1, rounds: 600, rate: 0.3, feature_share: 0.2, reject: 1.2}
area: 2048
