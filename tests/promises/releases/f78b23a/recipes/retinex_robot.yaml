# The shipped retinex, first stage: pairs seen as a robot would see them, and consistency on unlabelled footage.
version: 1
method: supervised
network: {architecture: retinex, revision: 2, working_size: 64, map_size: 32}
data:
  pairs: [{path: uieb/train, weight: 0.33}, {path: lsui/train, weight: 0.67}]
  # Twice, so that the deep sea is half of what is drawn.
  unlabeled: [robot/deep/train, robot/deep/train, unlabeled]
  air: [open/air/flickr_air, open/air/flowers, open/air/polyhaven]
  validation: [uieb/val, lsui/val]
  image_size: 192
  batch_size: 18
  unlabeled_batch_size: 3
augment: {rotate: true, water: 0.12, glints: 0.05, air: 0.11, lamps: 0.04, darkness: 0.17, grey: 0.02, intrusions: 0.35}
optimiser: {name: muon, steps: 8000, learning_rate: 2.0e-3, warmup_steps: 100, weight_decay: 0.1, ema: 0.997}
supervised: {l1: 0, psnr: 0.01}
consistency: {weight: 0.08, lamps: 0.01}
