# The `cpu` cleaner, from sharp photos alone. It is a stage that goes on from the shipped one: see docs/evidence/cleaning.md.
version: 1
method: cleaning
network: {start_from: cpu}
data: {batch_size: 32}
cleaning:
  name: cpu
  photos: [sharp]
  terms: Learned from openly licensed photos alone; commercial use is allowed. See TERMS.md.
  widths: [16, 16, 32, 32]
  layers_down: [0, 2, 2, 2]
  layers_up: [1, 2, 1]
  contrast: 55
  harm: 1
  precious: 4
  caution: 0.9
  past: 0.25
  clips: {mixed: 340, ropes: 80, ground: 200, flurry: 60, reef: 240, current: 130, shoal: 130, ripples: 120, night: 100}
optimiser:
  {name: muon, steps: 4000, learning_rate: 3.0e-4, warmup_steps: 100, weight_decay: 0.01, ema: 0.998, cuda_graph: true}
