"""Adapters that give other kinds of environment PettingZoo's parallel interface."""
