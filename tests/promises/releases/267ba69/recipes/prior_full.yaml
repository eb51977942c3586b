# RetiDiff's prior at full size: a DiT-B/2 in Stable Diffusion's latent space. Needs a GPU, and the internet once.
version: 1
method: prior
data: {scenes: nyu, image_size: 256, batch_size: 32}
augment: {min_crop: 0.5}
prior: {size: 256, vae: stabilityai/sd-vae-ft-mse, patch_size: 2, layers: 12, heads: 12, head_width: 64}
optimiser: {steps: 100000, learning_rate: 1.0e-4, warmup_steps: 1000, ema: 0.9995, precision: bf16}
