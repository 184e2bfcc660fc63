extends: thesis
description: The thesis's method with inference and threshold exactly as printed.
hierarchy: {gamma: 100, scale: 1, evidence: 1, prior_once: false, root: 0}
decision: most-likely
