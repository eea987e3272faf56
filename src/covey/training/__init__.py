"""Training: one iteration, the loop around it, and what watches and records a run."""
