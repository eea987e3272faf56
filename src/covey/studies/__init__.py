"""Many runs from one command: seeds, sweeps and tuning, on cores, GPUs or Ray."""
