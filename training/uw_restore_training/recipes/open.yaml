# The shipped open. It sees no real pair, and nothing here forbids commercial use.
version: 1
method: supervised
terms: commercial
network: {architecture: retinex, revision: 3, working_size: 64, map_size: 32}
data: {scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 32}
augment: {min_crop: 0.92, synthetic: 1, air: 0.09, glints: 0.04, darkness: 0.08, grey: 0.01, intrusions: 0.35}
grading: {pairs: 16000, real: 0.15, truth: 0.25}
optimiser: {name: muon, steps: 8000, learning_rate: 2.5e-3, warmup_steps: 100, weight_decay: 0.1, ema: 0.997, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01}
---
# New pairs, since it has begun to know the first by heart. Closer crops make it steadier, and fewer photos in air make
# it slower to take pale blue water for sky.
version: 1
method: supervised
seed: 1
terms: commercial
network: {architecture: retinex, working_size: 64, map_size: 32}
data: {scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 32}
augment: {min_crop: 0.75, synthetic: 1, air: 0.03, glints: 0.04, lamps: 0.06, darkness: 0.08, grey: 0.01, intrusions: 0.3}
grading: {pairs: 20000, real: 0.15, truth: 0.25}
optimiser: {name: muon, steps: 3000, learning_rate: 1.2e-3, warmup_steps: 50, weight_decay: 0.3, ema: 0.997, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01}
---
# New pairs again, to a finer taste: greyer greys, more of the water's own colour, flatter lamps, and paint left alone.
version: 1
method: supervised
seed: 2
terms: commercial
network: {architecture: retinex, working_size: 64, map_size: 32}
data: {scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 32}
augment: {min_crop: 0.88, synthetic: 1, air: 0.03, glints: 0.04, lamps: 0.06, darkness: 0.08, grey: 0.01, intrusions: 0.3}
grading: {pairs: 30000, real: 0.25, truth: 0.2, balancing: 0.46, calming: 0.42, fall_off: 0.4, paint: 0.8}
optimiser: {name: muon, steps: 6000, learning_rate: 1.5e-3, warmup_steps: 100, weight_decay: 0.2, ema: 0.998, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01}
