"""One colour for a whole survey."""
