# RetiDiff's Diffusion Transformer on 16x16 thumbnails: small enough for a CPU, and enough for colour.
version: 1
method: prior
data: {scenes: nyu, image_size: 48, batch_size: 32}
augment: {min_crop: 0.35}
prior: {size: 16, patch_size: 2, layers: 3, heads: 3, head_width: 32}
optimiser: {steps: 3000, learning_rate: 2.0e-3, warmup_steps: 100, weight_decay: 0.01, ema: 0.99}
