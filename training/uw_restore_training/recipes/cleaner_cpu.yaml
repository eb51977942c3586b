# The `cpu` cleaner, from sharp photos alone. It is a stage that goes on from the shipped one: see docs/evidence/cleaning.md.
version: 1
method: cleaning
network: {start_from: cpu}
data: {batch_size: 8}
cleaning:
  name: cpu
  photos: [sharp]
  terms: Learned from openly licensed photos alone; commercial use is allowed. See TERMS.md.
  widths: [16, 16, 32, 32]
  layers_down: [0, 2, 2, 2]
  layers_up: [1, 2, 1]
  contrast: 25
  harm: 0.7
  precious: 2.3
  caution: 0.7
  past: 0.25
  clips:
    {mixed: 340, ropes: 80, ground: 200, flurry: 60, reef: 240, current: 130, shoal: 130, ripples: 120, night: 100,
     midwater: 100}
optimiser:
  {name: muon, steps: 2000, learning_rate: 2.0e-4, warmup_steps: 50, weight_decay: 0.01, ema: 0.997}
