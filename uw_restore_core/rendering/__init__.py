"""The full-size work: cleaning the pixels, applying the correction and rolling off the highlights."""
