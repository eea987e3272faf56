from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from covey.learners.settings import CentralSettings, CriticSettings, LearnerSettings, Widths
from covey.settings.base import Count, Fraction, PositiveFraction, Rate, Weight, Whole


class PPOSettings(LearnerSettings):
    final_rate_fraction: PositiveFraction = 0.02
    learning_rate: Rate = 3e-3
    """Adam's rate, for the actors and the critic."""
    momentum: Annotated[Fraction, Field(lt=1)] = 0.9
    """The share of Adam's mean gradient that it keeps at each step: its first beta."""
    epochs: Annotated[Count, Field(le=1000)] = 2
    """Passes over each rollout."""
    minibatches: Annotated[Count, Field(le=100_000)] = 8
    """Updates in each pass."""
    gae_lambda: Fraction = 1.0
    """The decay of generalised advantage estimation."""
    clip: PositiveFraction = 0.2
    """How far an action's probability ratio may move from 1 and still be rewarded."""
    entropy_bonus: Weight = 0.06
    """The weight of the policy's entropy."""
    value_weight: Rate = 0.5
    """The weight of the critic's squared error."""
    normalise_values: bool = True
    """Have the critic learn returns standardised by their running mean and variance."""
    distribution: Literal["beta", "gaussian", "squashed"] = "beta"
    """The distribution of continuous actions. A clone's is squashed: a Gaussian about a tanh."""
    actor_warmup: Annotated[Whole, Field(le=10**9)] = 0
    """Updates over which the actors' steps grow from 0, while the critic learns."""


class IPPOSettings(CriticSettings, PPOSettings):
    pass


class MAPPOSettings(CentralSettings, IPPOSettings):
    pass


class HAPPOSettings(MAPPOSettings):
    share_parameters: bool = False
    """HAPPO's agents can't share a network."""

    @model_validator(mode="after")
    def _actors_are_apart(self) -> Self:
        if self.share_parameters or self.uses_positions:
            raise ValueError(
                "HAPPO updates one agent at a time, so each needs a network of its own. "
                "Set algo.share_parameters=false and algo.network=mlp, gru or entity, or use mappo."
            )
        return self


class MATSettings(PPOSettings):
    acts_centrally: ClassVar[bool] = True
    network: str = "mat"
    """The team's joint network: mat, sable or FILE.py:CLASS."""
    hidden: Widths = (64, 64)
    """The width of an agent's token, and then those of the heads' hidden layers."""
    attention_heads: Annotated[Count, Field(le=1024)] = 1
    """The heads of each attention or retention layer."""
    learning_rate: Rate = 1e-3

    @model_validator(mode="after")
    def _is_one_network(self) -> Self:
        if not self.share_parameters:
            raise ValueError(
                "A joint policy is one network for its whole team. Leave out "
                "algo.share_parameters=false, or use happo."
            )
        if self.network in {"mat", "sable"} - {type(self).model_fields["network"].default}:
            raise ValueError(
                f"algo.network={self.network} belongs to the algorithm of that name. Train that."
            )
        if self.recurrent and self.network == "mat":
            raise ValueError("MAT has no memory. Use sable, or set algo.history=4.")
        return self


class SableSettings(MATSettings):
    network: str = "sable"
