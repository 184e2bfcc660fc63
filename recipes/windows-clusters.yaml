description: The survey's cluster model, on a steerable pyramid's parent vectors.
pipeline: windows
descriptors:
  steerable: {}
classifier: clusters
area: 2048
pooling: sample
negatives: 8
mining: 0
