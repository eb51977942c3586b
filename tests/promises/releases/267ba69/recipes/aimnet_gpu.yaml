# The shipped aimnet taken on to 128 px, for a GPU. A checkpoint is written every minute, so it can go in pieces:
#   until timeout 570 uw-restore-train train aimnet_gpu --data DATA --output runs/aimnet_gpu; [ $? != 124 ]; do :; done
version: 1
method: supervised
network: {architecture: aimnet, working_size: 128, map_size: 128, start_from: aimnet}
data:
  pairs: [{path: uieb/train, weight: 0.25}, {path: lsui/train, weight: 0.75}]
  scenes: open/air
  air: [open/air/flickr_air, open/air/flowers, open/air/polyhaven]
  validation: [uieb/val, lsui/val]
  image_size: 320
  batch_size: 26
  unlabeled_batch_size: 6
augment: {rotate: true, water: 0.1, glints: 0.03, synthetic: 0.07, air: 0.15, lamps: 0.02, tints: 0.04, darkness: 0.08, grey: 0.01, intrusions: 0.3}
optimiser: {name: muon, steps: 12000, learning_rate: 8.0e-4, warmup_steps: 200, weight_decay: 0.2, ema: 0.998, precision: bf16, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
distillation: {teacher: aimnet, images: [unlabeled, robot/deep/train], weight: 0.25}
