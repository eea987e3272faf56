"""OpenSpiel's games, played to their end."""

from shimmy import OpenSpielCompatibilityV0


class Whole(OpenSpielCompatibilityV0):
    def _update_termination_truncation(self):
        # Shimmy counts the deals towards a game's longest length, and so cuts hands short.
        self.game_length = 0
        super()._update_termination_truncation()

    # Shimmy makes the same spaces again at every move, which takes longer than the move.
    def _update_observation_spaces(self):
        if not self.observation_spaces:
            super()._update_observation_spaces()

    def _update_action_spaces(self):
        if not self.action_spaces:
            super()._update_action_spaces()
