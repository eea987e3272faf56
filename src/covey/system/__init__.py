"""What covey needs of the system: processes, streams, the machine, imports and JAX."""
