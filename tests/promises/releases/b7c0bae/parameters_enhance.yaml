# The enhance node's parameters, at their defaults. Copy this file and pass it as params_file:=.
# "/**" matches the node in any namespace.
/**:
  ros__parameters:
    # auto (AIM-Net on a GPU, retinex on a CPU), aimnet, retinex, or the path of an exported model.
    model: auto
    # auto, tensorrt or onnxruntime.
    backend: auto
    # raw or compressed.
    image_transport: raw
    # auto follows the camera; reliable and best_effort insist.
    input_reliability: auto

    # The next five can be changed while the node runs.
    # From 0.0, the input, to 1.0, fully restored.
    strength: 1.0
    # Seconds over which colour is steadied; 0.0 is off.
    smoothing: 0.2
    # Publish the camera's frames unrestored.
    bypass: false
    # Freeze the correction as one global colour matrix.
    locked: false
    # Of restored/image/compressed, from 1 to 100.
    jpeg_quality: 95

    # For the same colours in several cameras: one shares its correction...
    share_correction: false
    # ...and the others name its topic, such as /left/restored/correction.
    correction_from: ""
