"""Pixel formats and video codecs: from what a camera sends to frames, and back."""
