# What `uw-restore-train adapt` runs. It writes the two folders, and takes the network from the starting model.
version: 1
method: semi_uir
data:
  pairs: [{path: anchor}]
  unlabeled: [unlabeled]
  image_size: 128
augment: {min_crop: 0.9}
optimiser: {steps: 1500, learning_rate: 3.0e-4, warmup_steps: 50, ema: 0.99}
# No feature network, so nothing is downloaded.
semi_uir: {weight: 1.0, contrastive: 0, jitter: 0.2, grey: 0}
