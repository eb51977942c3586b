# The shipped open-aimnet. open lends its encoder and matrix head, and the rest starts from scratch.
# Maps of 16x16 cost a quarter as much as 32x32, and open scores the same with its own shrunk to that.
version: 1
method: supervised
seed: 2
terms: commercial
network: {architecture: aimnet, working_size: 64, map_size: 16, start_from: open}
data: {scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 24}
augment: {min_crop: 0.88, synthetic: 1, air: 0.03, glints: 0.04, lamps: 0.06, darkness: 0.08, grey: 0.01, intrusions: 0.3}
grading: {pairs: 30000, real: 0.25, truth: 0.2, balancing: 0.46, calming: 0.42, fall_off: 0.4, paint: 0.8}
optimiser: {name: muon, steps: 2000, learning_rate: 1.0e-3, warmup_steps: 50, weight_decay: 0.1, ema: 0.995, precision: bf16, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
---
# Semi-UIR in full on the real underwater photos. The open scorer also gives the contrastive term its features.
version: 1
method: semi_uir
seed: 2
terms: commercial
network: {architecture: aimnet, working_size: 64, map_size: 16}
data: {scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 24, unlabeled_batch_size: 6}
augment: {min_crop: 0.88, synthetic: 1, air: 0.03, glints: 0.04, lamps: 0.06, darkness: 0.08, grey: 0.01, intrusions: 0.3}
grading: {pairs: 30000, real: 0.25, truth: 0.2, balancing: 0.46, calming: 0.42, fall_off: 0.4, paint: 0.8}
optimiser: {name: muon, steps: 400, learning_rate: 3.0e-4, warmup_steps: 20, weight_decay: 0.1, ema: 0.99, precision: bf16, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
semi_uir: {scorer: open-ranker, features: {name: scorer}, view: robot, weight: 0.3, contrastive: 0.03}
