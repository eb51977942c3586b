# The shipped retinex, last and short stage: less of its own labels, more of the teacher's, and more photos in air.
version: 1
method: supervised
seed: 2
network: {architecture: retinex, working_size: 64, map_size: 32, start_from: runs/retinex_taught/model.onnx}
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
distillation: {teacher: runs/aimnet/model.onnx, images: [unlabeled], lamp_lit: [robot/deep/train], weight: 0.3}
consistency: {weight: 0.005, lamps: 0.003}
