# The shipped scorer of the reliable bank.
version: 1
method: ranker
network: {working_size: 64, map_size: 32}
data:
  pairs: [{path: uieb/train}, {path: lsui/train}]
  image_size: 128
  batch_size: 6
augment: {min_crop: 0.5, rotate: true}
optimiser: {steps: 3000, learning_rate: 1.5e-3, warmup_steps: 100, weight_decay: 0.1}
