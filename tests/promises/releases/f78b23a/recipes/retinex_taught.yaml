# The shipped retinex, second stage. Its own labels let the student fade to a flat picture, so a teacher's lead it.
version: 1
method: supervised
seed: 1
network: {architecture: retinex, working_size: 64, map_size: 32, start_from: runs/retinex_robot/model.onnx}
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
distillation: {teacher: runs/aimnet/model.onnx, images: [unlabeled], lamp_lit: [robot/deep/train], weight: 0.3}
consistency: {weight: 0.03, lamps: 0.004}
