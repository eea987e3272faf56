"""`covey tune`: a search for settings, whose best are confirmed on fresh seeds."""
