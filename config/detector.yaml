# For a detector that learned from raw frames: ros2 launch uw_restore enhance.launch.py params_file:=detector
# docs/evidence/detection.md has the study behind it. `uw-restore-train compare-detector` measures your own detector.
/**:
  ros__parameters:
    model: open
    # The camera's own colours. Fully restored frames cost such a detector accuracy.
    strength: 0.0
