from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from covey.learners.settings import BatchSize, CentralSettings, CriticSettings, ReplaySettings
from covey.settings.base import (
    Count,
    Fraction,
    Number,
    PositiveFraction,
    Rate,
    Steps,
    Weight,
    Whole,
)


class ActorCriticSettings(CriticSettings, ReplaySettings):
    gamma_start_share: Fraction = 0.1
    update_interval: Steps = 50
    actor_rate: Rate = 2e-3
    """Adam's rate for the actors."""
    critic_rate: Rate = 5e-3
    """Adam's rate for the critics."""
    batch_size: BatchSize = 128
    """Transitions in each update."""
    tau: PositiveFraction = 0.03
    """How far the targets move towards the trained networks at each update."""
    dueling_critic: bool = True
    """Give critics an output for each discrete choice, which is added if the agent makes it."""
    twin_critics: bool = False
    """Train two critics, and bootstrap from the lower."""
    actor_delay: Steps = 1
    """Updates of the critics for each update of the actors and targets."""

    actor_warmup: Annotated[Whole, Field(le=10**9)] = 0
    """Updates over which the actors' steps grow from 0, while the critics learn."""

    @model_validator(mode="after")
    def _without_memory(self) -> Self:
        if self.has_memory:
            raise ValueError(
                "DDPG and SAC learners replay single steps, so they can't train a GRU. "
                "Set algo.history=4 for memory, or use mappo or qmix."
            )
        return self


class DDPGSettings(ActorCriticSettings):
    n_step: Annotated[Count, Field(le=100)] = 5
    """How many of an agent's steps a target follows before it bootstraps."""
    logit_penalty: Weight = 0.01
    """The weight of the actors' mean squared outputs, which keeps them from saturating."""
    straight_through: bool = False
    """Have actors follow the critic's slope at one-hot choices, and not at relaxed ones."""
    epsilon: Fraction = 0.1
    """The chance that an exploring agent draws a discrete choice uniformly from the legal ones."""
    noise: Literal["gaussian", "ou"] = "gaussian"
    """Exploration of continuous actions: independent draws, or Ornstein-Uhlenbeck."""
    noise_start: Rate = 0.5
    """The noise's standard deviation at first, as a fraction of half an action's range."""
    noise_end: Rate = 0.1
    """The same at run.horizon, and after it."""
    ou_theta: PositiveFraction = 0.15
    """How much of its value Ornstein-Uhlenbeck noise loses at each step."""
    target_noise: Weight = 0.0
    """Noise on the targets' continuous actions, clipped at 2.5 standard deviations."""


class MADDPGSettings(CentralSettings, DDPGSettings):
    infer_policies: bool = False
    """Bootstrap with each agent's own learnt models of the others, and never with their weights."""

    @model_validator(mode="after")
    def _acts_alone_to_infer(self) -> Self:
        if self.infer_policies and (self.uses_positions or self.reads_entities):
            raise ValueError(
                "With algo.infer_policies an agent may not use the others' weights, and only an "
                "MLP is sure to act without them. Set algo.network=mlp."
            )
        return self


class MATD3Settings(MADDPGSettings):
    twin_critics: bool = True
    target_noise: Weight = 0.2
    actor_delay: Steps = 2


class ISACSettings(ActorCriticSettings):
    target_noise: ClassVar[float] = 0.0
    n_step: ClassVar[int] = 1  # a longer target would leave out the entropy on its way
    twin_critics: bool = True
    temperature: Rate = 0.1
    """The weight of each agent's entropy at first, in units of the scaled reward."""
    temperature_rate: Fraction = 1e-3
    """Adam's rate for the temperatures' logarithms; 0 keeps them as they are."""
    continuous_entropy: Annotated[Number, Field(ge=-3, le=0.5)] = -1.0
    """The entropy to aim at, in nats for each continuous number of an action."""
    discrete_entropy: Annotated[Fraction, Field(lt=1)] = 0.3
    """The same for discrete choices, as a share of the most that the legal ones allow."""


class MASACSettings(CentralSettings, ISACSettings):
    pass
