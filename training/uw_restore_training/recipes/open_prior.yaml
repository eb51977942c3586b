# RetiDiff's Diffusion Transformer, on the pairs that open learns from.
version: 1
method: prior
terms: commercial
data: {scenes: open, image_size: 128, batch_size: 128}
grading: {enabled: true}
prior: {size: 16, patch_size: 2, layers: 3, heads: 3, head_width: 32}
optimiser: {name: muon, steps: 2500, learning_rate: 2.5e-3, warmup_steps: 100, weight_decay: 0.01, ema: 0.99, cuda_graph: true}
