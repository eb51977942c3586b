# The shipped retinex. First, pairs seen as a robot would see them, and consistency on unlabelled footage.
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
---
# Its own labels let the student fade to a flat picture, so a teacher's lead it.
version: 1
method: supervised
seed: 1
network: {architecture: retinex, working_size: 64, map_size: 32}
data:
  pairs: [{path: uieb/train, weight: 0.25}, {path: lsui/train, weight: 0.75}]
  unlabeled: [robot/deep/train]
  air: [open/air/flickr_air, open/air/flowers, open/air/polyhaven]
  validation: [uieb/val, lsui/val]
  image_size: 224
  batch_size: 17
  unlabeled_batch_size: 4
augment: {rotate: true, water: 0.1, glints: 0.03, air: 0.11, lamps: 0.01, tints: 0.04, darkness: 0.08, grey: 0.01, intrusions: 0.3}
optimiser: {name: muon, steps: 4500, learning_rate: 1.5e-3, warmup_steps: 50, weight_decay: 0.2, ema: 0.997}
supervised: {l1: 0, psnr: 0.01}
distillation: {teacher: "recipe:teacher", images: [unlabeled], lamp_lit: [robot/deep/train], weight: 0.3}
consistency: {weight: 0.03, lamps: 0.004}
---
# Less of its own labels, more of the teacher's, and more photos in air.
version: 1
method: supervised
seed: 2
network: {architecture: retinex, working_size: 64, map_size: 32}
data:
  pairs: [{path: uieb/train, weight: 0.25}, {path: lsui/train, weight: 0.75}]
  unlabeled: [robot/deep/train]
  air: [open/air/flickr_air, open/air/flowers, open/air/polyhaven]
  validation: [uieb/val, lsui/val]
  image_size: 224
  batch_size: 21
  unlabeled_batch_size: 3
augment: {rotate: true, water: 0.1, glints: 0.03, air: 0.18, lamps: 0.01, tints: 0.04, darkness: 0.08, grey: 0.01, intrusions: 0.3}
optimiser: {name: muon, steps: 1300, learning_rate: 1.2e-3, warmup_steps: 50, weight_decay: 0.2, ema: 0.997}
supervised: {l1: 0, psnr: 0.01}
distillation: {teacher: "recipe:teacher", images: [unlabeled], lamp_lit: [robot/deep/train], weight: 0.3}
consistency: {weight: 0.005, lamps: 0.003}
