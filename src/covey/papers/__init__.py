"""Published tables, trained anew: those of the MADDPG paper, and the cooperative benchmark."""
