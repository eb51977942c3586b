# Semi-UIR as published, on a --data folder in the authors' layout. Needs a GPU, the iqa extra, and the internet once.
version: 1
method: semi_uir
# With maps as large as the image, the result is AIM-Net's own picture.
network: {architecture: aimnet, working_size: 256, map_size: 256}
data:
  pairs: [{path: .}]
  unlabeled: [.]
  image_size: 256
  batch_size: 8
  unlabeled_batch_size: 8
augment: {min_crop: 0.9, rotate: true}
optimiser:
  steps: 40000  # 200 epochs of 1600 pairs
  learning_rate: 2.0e-4
  schedule: step
  ema: 0.996
supervised: {l1: 1.0, perceptual: 0.3, gradient: 0.1, features: {name: vgg16}}
semi_uir: {weight: 0.2, bank: true, scorer: musiq, contrastive: 1.0, features: {name: vgg19}}
