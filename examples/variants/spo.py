"""Another PPO loss: a quadratic penalty on the ratio, in place of clipping it.

covey train examples/variants/spo.py:Spo simple_spread --steps 300k
"""

from covey.extend import MAPPO


class Spo(MAPPO):
    def policy_loss(self, ratio, advantage, batch):
        return -ratio * advantage + abs(advantage) * (ratio - 1) ** 2 / (2 * self.settings.clip)
