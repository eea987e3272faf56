"""StarCraft II micromanagement: SMAC's interface over a compiled model of the game."""
