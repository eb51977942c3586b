# A model that owes nothing to UIEB or LSUI: photos taken in air in scenes/, and your underwater stills in footage/.
version: 1
method: semi_uir
network: {architecture: retinex, working_size: 64, map_size: 32}
data: {scenes: scenes, unlabeled: [footage], image_size: 128, batch_size: 16}
augment: {synthetic: 1.0, min_crop: 0.5, rotate: true}
optimiser: {steps: 4000, learning_rate: 2.0e-3, warmup_steps: 100, weight_decay: 0.05}
# The shipped ranker learned from UIEB, and the feature networks from ImageNet, so neither is used.
semi_uir: {scorer: uciqe, contrastive: 0}
