# The `cpu` cleaner, from sharp photos alone.
version: 1
method: cleaning
data: {batch_size: 6}
cleaning:
  name: cpu
  photos: [sharp]
  terms: Learned from openly licensed photos alone; commercial use is allowed. See TERMS.md.
  widths: [16, 16, 32, 32]
  layers_down: [0, 2, 2, 2]
  layers_up: [1, 2, 1]
optimiser: {name: muon, steps: 120000, learning_rate: 1.0e-3, warmup_steps: 200, weight_decay: 0.03, ema: 0.998}
