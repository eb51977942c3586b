# The `gpu` cleaner, from sharp photos alone.
version: 1
method: cleaning
data: {batch_size: 4}
cleaning:
  name: gpu
  photos: [sharp]
  terms: Learned from openly licensed photos alone; commercial use is allowed. See TERMS.md.
  widths: [32, 32, 64, 64]
  layers_down: [1, 1, 1, 1]
  layers_up: [1, 1, 1]
optimiser: {name: muon, steps: 300000, learning_rate: 1.5e-3, warmup_steps: 200, weight_decay: 0.03, ema: 0.995}
