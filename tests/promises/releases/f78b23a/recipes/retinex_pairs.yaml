# The Retinex-UNet on pairs alone, in under half an hour on one core. aimnet_pairs starts from it.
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
