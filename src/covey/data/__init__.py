"""Recorded episodes: the files that hold them, and how they are read for training."""
