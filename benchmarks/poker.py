"""OpenSpiel's games, played to their end.

Shimmy counts the deals towards a game's longest length, and so cuts hands of poker short.
"""

from shimmy import OpenSpielCompatibilityV0


class Whole(OpenSpielCompatibilityV0):
    def _update_termination_truncation(self):
        self.game_length = 0
        super()._update_termination_truncation()
