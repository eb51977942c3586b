# The shipped open-ranker: a scorer for the reliable bank that allows commercial use.
version: 1
method: ranker
terms: commercial
network: {working_size: 64, map_size: 32}
data: {scenes: open, unlabeled: [open/water], image_size: 128, batch_size: 6}
augment: {synthetic: 1}
grading: {pairs: 16000, real: 0.15, truth: 0.25}
optimiser: {name: muon, steps: 1500, learning_rate: 1.5e-3, warmup_steps: 100, weight_decay: 0.1, cuda_graph: true}
