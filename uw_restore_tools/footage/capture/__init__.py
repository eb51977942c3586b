"""What a video file knows of when, and with what, it was taken."""
