"""Work with many runs: seeds, sweeps, cross-play, reports, and the MADDPG paper."""
