# The common ground of the Semi-UIR studies in benchmarks/ablation.py, whose arms switch terms on and off.
version: 1
method: supervised
network: {architecture: retinex, revision: 2, working_size: 32, map_size: 16}
data:
  pairs: [{path: uieb/train, weight: 0.35}, {path: lsui/train, weight: 0.65}]
  unlabeled: [robot/deep/train, unlabeled]
  scenes: open/air
  image_size: 64
  batch_size: 16
  unlabeled_batch_size: 16
augment: {rotate: true, water: 0.12, lamps: 0.03, darkness: 0.15, intrusions: 0.35}
optimiser: {name: muon, steps: 800, learning_rate: 2.5e-3, warmup_steps: 30, weight_decay: 0.1, ema: 0.99}
supervised: {l1: 0, psnr: 0.01}
semi_uir: {view: robot, weight: 0.5, contrastive: 0.03}
