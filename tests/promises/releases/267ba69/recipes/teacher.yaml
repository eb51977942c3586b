# An AIM-Net for divers' photos, which labels unlabelled frames for retinex and aimnet.
# First a Retinex-UNet, which lends it an encoder and a matrix head.
version: 1
method: supervised
network: {architecture: retinex, working_size: 64, map_size: 32}
data:
  pairs: [{path: uieb/train, weight: 0.35}, {path: lsui/train, weight: 0.65}]
  validation: [uieb/val, lsui/val]
  image_size: 256
  batch_size: 16
augment: {rotate: true, water: 0.12, glints: 0.05}
optimiser: {steps: 9000, learning_rate: 2.0e-3, warmup_steps: 100, weight_decay: 0.05, ema: 0.998}
supervised: {l1: 0, psnr: 0.01}
---
# Pairs alone. Semi-UIR's unsupervised weight is near zero this early anyway.
version: 1
method: supervised
network: {architecture: aimnet, working_size: 64, map_size: 16}
data:
  pairs: [{path: uieb/train, weight: 0.35}, {path: lsui/train, weight: 0.65}]
  validation: [uieb/val, lsui/val]
  image_size: 256
  batch_size: 8
augment: {rotate: true, water: 0.12, glints: 0.05}
optimiser: {steps: 3000, learning_rate: 7.0e-4, warmup_steps: 50, weight_decay: 0.05, ema: 0.995}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
---
# Semi-UIR.
version: 1
method: semi_uir
seed: 1
network: {architecture: aimnet, working_size: 64, map_size: 16}
data:
  pairs: [{path: uieb/train, weight: 0.45}, {path: lsui/train, weight: 0.55}]
  unlabeled: [unlabeled]
  validation: [uieb/val, lsui/val]
  image_size: 256
  batch_size: 8
  unlabeled_batch_size: 4
augment: {rotate: true, water: 0.12, glints: 0.05}
optimiser: {steps: 400, learning_rate: 1.5e-4, warmup_steps: 20, weight_decay: 0.05, ema: 0.99}
supervised: {l1: 0.2, psnr: 0.01, perceptual: 0.03, gradient: 0.02}
semi_uir: {scorer: "recipe:ranker", weight: 0.1, contrastive: 0.1, jitter: 0.25, grey: 0.05}
