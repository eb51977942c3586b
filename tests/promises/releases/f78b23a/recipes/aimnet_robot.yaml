# The shipped aimnet, first stage, end to end. retinex lends its encoder and matrix head; AIM-Net starts from scratch.
# The batches are those of each of two processes.
version: 1
method: supervised
network: {architecture: aimnet, working_size: 64, map_size: 32, start_from: retinex}
data:
  pairs: [{path: uieb/train, weight: 0.25}, {path: lsui/train, weight: 0.75}]
  scenes: open/air
  air: [open/air/flickr_air, open/air/flowers, open/air/polyhaven]
  validation: [uieb/val, lsui/val]
  image_size: 224
  batch_size: 13
  unlabeled_batch_size: 3
augment: {rotate: true, water: 0.1, glints: 0.03, synthetic: 0.15, air: 0.15, lamps: 0.06, tints: 0.04, darkness: 0.08, grey: 0.01, intrusions: 0.3}
optimiser: {name: muon, steps: 4000, learning_rate: 9.0e-4, warmup_steps: 100, weight_decay: 0.2, ema: 0.997, precision: bf16}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
distillation: {teacher: runs/aimnet/model.onnx, images: [unlabeled], lamp_lit: [robot/deep/train], weight: 0.25}
