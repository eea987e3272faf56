"""Compiled environments: pure functions of arrays, which run inside the training program."""
