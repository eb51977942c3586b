version: 1
method: semi_uir
network: {architecture: retinex, working_size: 32, map_size: 16, start_from: retinex.onnx}
data: {pairs: [{path: pairs}], unlabeled: [unlabeled], scenes: scenes, image_size: 32, batch_size: 2}
augment: {rotate: true, water: 0.1, glints: 0.1}
optimiser: {steps: 6, ema: 0.5}
semi_uir: {scorer: ranker.safetensors, contrastive: 0}
prior: {size: 8, patch_size: 2, layers: 1, heads: 1, head_width: 8}
