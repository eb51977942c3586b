# What open learns from: RetiDiff's Diffusion Transformer, on openly licensed photos put under water.
version: 1
method: prior
data: {scenes: open/air, image_size: 48, batch_size: 32}
augment: {min_crop: 0.5}
prior: {size: 16, patch_size: 2, layers: 3, heads: 3, head_width: 32}
optimiser: {name: muon, steps: 2500, learning_rate: 2.5e-3, warmup_steps: 100, weight_decay: 0.01, ema: 0.99}
