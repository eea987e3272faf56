"""Policies to and from other software."""
