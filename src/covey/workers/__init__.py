"""Starts the processes that step Python environments, here or on a cluster, and minds them."""
