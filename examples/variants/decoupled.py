"""Another advantage: the actors look a shorter way ahead than the critic's targets do.

covey train examples/variants/decoupled.py:Decoupled simple_spread --steps 300k
"""

from covey.extend import MAPPO


class Decoupled(MAPPO):
    class Settings(MAPPO.Settings):
        advantage_lambda: float = 0.5
        """The decay of the advantages. algo.gae_lambda is then only the critic's."""

    def advantage(self, returns, value, batch):
        decay = self.settings.advantage_lambda
        shorter = batch.lambda_returns(batch.rewards, batch.discounts, batch.next_values, decay)
        return super().advantage(shorter, value, batch)
