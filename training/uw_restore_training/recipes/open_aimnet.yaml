# The shipped open-aimnet. open lends its encoder and matrix head; AIM-Net starts from scratch, on synthetic pairs.
version: 1
method: supervised
terms: commercial
network: {architecture: aimnet, working_size: 64, map_size: 32, start_from: "recipe:open"}
data: {scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 96}
augment: {min_crop: 0.92, synthetic: 1, air: 0.09, glints: 0.02, darkness: 0.08, grey: 0.01, intrusions: 0.35}
grading: {pairs: 16000, real: 0.15, truth: 0.25}
optimiser: {name: muon, steps: 2500, learning_rate: 9.0e-4, warmup_steps: 100, weight_decay: 0.1, ema: 0.997, precision: bf16, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
---
# Semi-UIR in full on the real underwater photos. The open scorer also gives the contrastive term its features.
version: 1
method: semi_uir
seed: 1
terms: commercial
network: {architecture: aimnet, working_size: 64, map_size: 32}
data: {scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 96, unlabeled_batch_size: 24}
augment: {min_crop: 0.92, synthetic: 1, air: 0.09, glints: 0.02, darkness: 0.08, grey: 0.01, intrusions: 0.35}
grading: {pairs: 16000, real: 0.15, truth: 0.25}
optimiser: {name: muon, steps: 800, learning_rate: 4.0e-4, warmup_steps: 50, weight_decay: 0.1, ema: 0.995, precision: bf16, cuda_graph: true}
supervised: {l1: 0, psnr: 0.01, gradient: 0.02}
semi_uir: {scorer: "recipe:open_ranker", features: {name: scorer}, view: robot, weight: 0.3, contrastive: 0.03}
