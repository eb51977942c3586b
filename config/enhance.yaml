# The enhance node's parameters, at their defaults. Copy this file and pass it as params_file:=.
# Whatever a file leaves out keeps its default. "/**" matches the node in any namespace.
/**:
  ros__parameters:
    # auto, open, open-aimnet, retinex, aimnet, or the path of an exported model.
    model: auto
    # auto, tensorrt or onnxruntime.
    backend: auto
    # raw, compressed, ffmpeg or foxglove: which of the topics under the camera's is read.
    image_transport: raw
    # auto follows the camera; reliable and best_effort insist.
    input_reliability: auto
    # An image of the camera's shape, in which black marks what is not the scene: a gripper, a frame, text.
    mask: ""
    # A .json lock, as `uw-restore enhance --lock` uses: applied if it exists, and written when `locked` is set.
    lock_file: ""
    # Which network removes noise and snow: auto, cpu, gpu, or a cleaner's path.
    cleaner: auto
    # Look for black bars and a dome's rim, and leave them as they are.
    borders: true
    # Shrink taller frames to this many rows before anything else is done; 0 is no limit.
    max_height: 0
    # Cameras that are restored with this one as a group, and their masks and lock files in the same order.
    # partners: [/right/image_raw]
    # partner_masks: [right.png]
    # partner_lock_files: [right.json]

    # These can be changed while the node runs.
    # From 0.0, the input, to 1.0, fully restored.
    strength: 1.0
    # Evens out the light and lifts faint detail, from 0.0 (off) to 1.0.
    clarity: 0.0
    # Seconds over which colour is steadied; 0.0 is off.
    smoothing: 0.2
    # Removes sensor noise, blocks and bands, from 0.0 (off) to 1.0.
    denoise: 0.0
    # Removes marine snow, from 0.0 (off) to 1.0.
    desnow: 0.0
    # The last word on the picture: -2.0 to 2.0 stops, -1.0 (cool) to 1.0 (warm), and 0.0 (grey) to 2.0.
    exposure: 0.0
    warmth: 0.0
    saturation: 1.0
    # For a YUV or video topic whose colours are wrong: auto, bt601, bt709 or bt2020, and auto, limited or full.
    colour_matrix: auto
    colour_range: auto
    # Publish the camera's frames unrestored.
    bypass: false
    # Freeze the correction as one global colour matrix.
    locked: false
    # Of restored/image/compressed, from 1 to 100.
    jpeg_quality: 95
    # Of the H.264 topics, in Mbit/s.
    bitrate: 8.0
    # The most frames restored a second; 0.0 is no limit.
    max_rate: 0.0

    # For the same colours on another computer: one node shares its correction...
    share_correction: false
    # ...and the others name its topic, such as /left/restored/correction.
    correction_from: ""
