"""The smallest change to an algorithm: a constant added to every reward.

covey train examples/bonus.py:Bonus simple_spread --set algo.bonus=0.1
"""

from covey.extend import MAPPO


class Bonus(MAPPO):
    class Settings(MAPPO.Settings):
        bonus: float = 0.0
        """Added to each agent's reward at every step."""

    def rewards(self, state, rollout):  # [time, copies, the team's agents]
        return super().rewards(state, rollout) + self.settings.bonus
