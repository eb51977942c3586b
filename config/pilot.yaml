# For a person watching the screen: ros2 launch uw_restore enhance.launch.py params_file:=pilot
# Anything not set here keeps its default.
/**:
  ros__parameters:
    # The one that suits the back end.
    model: auto
    # Shows gates, lines and buoys, while the scene keeps its shading and noise stays low.
    clarity: 0.5
    # Colour follows the scene within half a second, and flickers less than the camera's.
    smoothing: 0.2
    # Removes noise and marine snow. If /diagnostics says that the cleaner cannot keep up, set both to 0.0.
    denoise: 1.0
    desnow: 1.0
