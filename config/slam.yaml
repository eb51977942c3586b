# For SLAM, odometry and tag detectors: ros2 launch uw_restore enhance.launch.py params_file:=slam
# Subscribe them to restored/image_mono.
/**:
  ros__parameters:
    # The one that suits the back end.
    model: auto
    # The most tags found and corners tracked, and light that no longer depends on the place in the frame.
    clarity: 1.0
    # Trackers assume that brightness holds from one frame to the next.
    smoothing: 0.2
