# The `gpu` cleaner, from sharp photos alone.
version: 1
method: cleaning
data: {batch_size: 6}
cleaning:
  name: gpu
  photos: [sharp]
  terms: Learned from openly licensed photos alone; commercial use is allowed. See TERMS.md.
  widths: [32, 32, 64, 64]
  layers_down: [1, 1, 1, 1]
  layers_up: [1, 1, 1]
  # It tells ropes and fish from snow more easily than `cpu`, so it needs less urging to keep them.
  precious: 4
  contrast: 42
  harm: 1.5
  clips: {mixed: 650, ropes: 150, flurry: 40, current: 320, shoal: 350}
optimiser: {name: muon, steps: 120000, learning_rate: 1.0e-3, warmup_steps: 200, weight_decay: 0.03, ema: 0.998}
