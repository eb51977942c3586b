# The shipped open: RetiDiff's objective, with no real pairs. Nothing here forbids commercial use.
# It is short on purpose: trained for longer, the student learns cues that only synthetic water has.
version: 1
method: retidiff
network: {architecture: retinex, revision: 2, working_size: 64, map_size: 32}
data: {unlabeled: [open/water], scenes: open/air, image_size: 96, batch_size: 8, unlabeled_batch_size: 10}
augment: {min_crop: 0.5, synthetic: 1, lamps: 0.02, darkness: 0.1, intrusions: 0.35}
optimiser: {name: muon, steps: 1000, learning_rate: 3.0e-3, warmup_steps: 50, weight_decay: 1.0, ema: 0.995}
# The prior sees 16x16 pixels. The synthetic pairs that it learned from say how strong finer detail should be.
supervised: {l1: 0, psnr: 0.005}
retidiff: {prior: "recipe:open_prior", sds: 3.0, icr: 0.01, synthetic: 0.4, first_timestep: 850}
