"""Video over RTP. FFmpeg's own reader needs an SDP file, and holds each frame until the next begins."""
