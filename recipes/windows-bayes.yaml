description: The survey's restricted Bayesian network, on wavelets.
pipeline: windows
descriptors:
  wavelets: {}
classifier: bayes
area: 1000
cell: 2
pooling: sample
mining: 1
