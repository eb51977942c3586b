"""What the cleaners learn from: clips synthesised from still photos, and played as streams."""
