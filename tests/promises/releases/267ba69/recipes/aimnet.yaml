# The shipped aimnet. retinex lends its encoder and matrix head; AIM-Net starts from scratch.
version: 1
method: supervised
network: {architecture: aimnet, working_size: 64, map_size: 32, start_from: "recipe:retinex"}
data:
  pairs: [{path: uieb/train, weight: 0.25}, {path: lsui/train, weight: 0.75}]
  scenes: open/air
  air: [open/air/flickr_air, open/air/flowers, open/air/polyhaven]
  validation: [uieb/val, lsui/val]
  image_size: 224
  batch_size: 26
  unlabeled_batch_size: 6
augment: {rotate: true, water: 0.1, glints: 0.03, synthetic: 0.15, air: 0.15, lamps: 0.06, tints: 0.04, darkness: 0.08, grey: 0.01, intrusions: 0.3}
optimiser: {name: muon, steps: 4000, learning_rate: 9.0e-4, warmup_steps: 100, weight_decay: 0.2, ema: 0.997, precision: bf16}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
distillation: {teacher: "recipe:teacher", images: [unlabeled], lamp_lit: [robot/deep/train], weight: 0.25}
---
# Semi-UIR in full on deep-sea footage, with fewer synthetic pairs.
version: 1
method: semi_uir
seed: 1
network: {architecture: aimnet, working_size: 64, map_size: 32}
data:
  pairs: [{path: uieb/train, weight: 0.25}, {path: lsui/train, weight: 0.75}]
  unlabeled: [robot/deep/train]
  scenes: open/air
  air: [open/air/flickr_air, open/air/flowers, open/air/polyhaven]
  validation: [uieb/val, lsui/val]
  image_size: 320
  batch_size: 26
  unlabeled_batch_size: 8
augment: {rotate: true, water: 0.1, glints: 0.03, synthetic: 0.07, air: 0.15, lamps: 0.02, tints: 0.04, darkness: 0.08, grey: 0.01, intrusions: 0.3}
optimiser: {name: muon, steps: 2000, learning_rate: 7.0e-4, warmup_steps: 50, weight_decay: 0.2, ema: 0.997, precision: bf16}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
distillation: {teacher: "recipe:teacher", images: [unlabeled], lamp_lit: [robot/deep/train], weight: 0.4}
semi_uir: {scorer: "recipe:ranker", view: robot, weight: 0.1, contrastive: 0.03}
