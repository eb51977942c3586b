# The teacher, first stage: pairs alone. Semi-UIR's unsupervised weight is near zero this early anyway.
# The Retinex-UNet lends its encoder and its matrix head; AIM-Net itself starts from scratch.
version: 1
method: supervised
network: {architecture: aimnet, working_size: 64, map_size: 16, start_from: runs/retinex_pairs/model.onnx}
data:
  pairs: [{path: uieb/train, weight: 0.35}, {path: lsui/train, weight: 0.65}]
  validation: [uieb/val, lsui/val]
  image_size: 256
  batch_size: 8
augment: {rotate: true, water: 0.12, glints: 0.05}
optimiser: {steps: 3000, learning_rate: 7.0e-4, warmup_steps: 50, weight_decay: 0.05, ema: 0.995}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
