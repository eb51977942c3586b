"""The small work: what a frame shows, and the correction that it gets."""
