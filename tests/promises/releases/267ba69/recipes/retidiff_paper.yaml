# RetiDiff's own objective, equation 4: score distillation and ICR on unlabelled images, with no pairs.
version: 1
method: retidiff
data: {unlabeled: [unlabeled], image_size: 256, unlabeled_batch_size: 32}
optimiser: {steps: 3000, learning_rate: 1.0e-3, warmup_steps: 100, weight_decay: 0.05}
supervised: {weight: 0}
retidiff: {prior: runs/prior/prior.safetensors, sds: 1.0, icr: 0.01}
