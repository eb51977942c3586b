# For a detector that learned from raw frames: ros2 launch uw_restore enhance.launch.py params_file:=detector
/**:
  ros__parameters:
    model: open
    # The camera's own pixels: in our study, every strength cost such a detector accuracy in some water.
    # `uw-restore-train compare-detector` writes a file to use instead, if it finds a better setting for yours.
    strength: 0.0
