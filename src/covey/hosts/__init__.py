"""Plays Python environments. It needs only NumPy, since it may run in a simulator's own Python."""
