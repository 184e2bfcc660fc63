description: "The best box detector: gradient and colour channels, boosted trees, a soft cascade."
pipeline: windows
descriptors:
  colour: {name: filters, octaves: 0, preprocess: [lab]}
  gradients: {directions: 6, preprocess: [lab]}
classifier: {name: boosted, slack: 0.6}
area: 2048
channel_step: 2
