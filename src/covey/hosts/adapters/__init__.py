"""Environments of other interfaces, shown as PettingZoo's parallel ones."""
