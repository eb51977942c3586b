# The teacher of the shipped aimnet and retinex, second stage: Semi-UIR on divers' photos, from aimnet_pairs.
version: 1
method: semi_uir
seed: 1
network: {architecture: aimnet, working_size: 64, map_size: 16, start_from: runs/aimnet_pairs/model.onnx}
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
semi_uir: {weight: 0.1, contrastive: 0.1, jitter: 0.25, grey: 0.05}
