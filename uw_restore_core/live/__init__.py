"""Running live: keeping up with a camera, whatever the back end does."""
