"""Sharp stills from videos and bags."""
