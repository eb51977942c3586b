# What `uw-restore-train adapt --edited` runs. It writes the folder, and takes the network from the starting model.
version: 1
method: supervised
data: {pairs: [{path: edits}], image_size: 192, batch_size: 12}
# A few dozen photos would soon be known by heart, and would undo what the model knows of darkness and overlays.
augment: {min_crop: 0.6, rotate: true, water: 0.4, glints: 0.03, darkness: 0.08, intrusions: 0.25}
optimiser: {name: muon, steps: 600, learning_rate: 2.0e-3, warmup_steps: 30, weight_decay: 2, ema: 0.99}
supervised: {l1: 0, psnr: 0.01}
