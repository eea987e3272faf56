"""Python environments, stepped here or in worker processes. Nothing in it imports JAX."""
