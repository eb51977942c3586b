# The `gpu` cleaner, from sharp photos alone. It is a stage that goes on from the shipped one: see docs/evidence/cleaning.md.
version: 1
method: cleaning
network: {start_from: gpu}
data: {batch_size: 8}
cleaning:
  name: gpu
  photos: [sharp]
  terms: Learned from openly licensed photos alone; commercial use is allowed. See TERMS.md.
  widths: [32, 32, 64, 64]
  layers_down: [1, 1, 1, 1]
  layers_up: [1, 1, 1]
  # It tells ropes and fish from snow more easily than `cpu`, so it needs less urging to keep them.
  contrast: 22
  harm: 0.8
  precious: 3
  caution: 0.7
  past: 0.4
  clips: {mixed: 340, ropes: 80, ground: 200, flurry: 60, reef: 240, current: 130, shoal: 130, ripples: 120, night: 100}
optimiser:
  {name: muon, steps: 1500, learning_rate: 7.0e-5, warmup_steps: 50, weight_decay: 0.01, ema: 0.997}
