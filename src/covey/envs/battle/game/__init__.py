"""The game's rules. Arrays here are [units, copies], so that the CPU's vectors run over copies."""
