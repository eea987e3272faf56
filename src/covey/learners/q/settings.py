from typing import Annotated, ClassVar, Literal

from pydantic import Field

from covey.learners.settings import BatchSize, OffPolicySettings, ReplaySettings, Width
from covey.settings.base import Count, Fraction, PositiveFraction, Rate, Steps, Whole


class ValueSettings(OffPolicySettings):
    network: str = "gru"
    see_last_action: bool = True
    learning_rate: Rate = 2e-3
    """The optimiser's rate."""
    optimiser: Literal["adam", "adamw", "rmsprop"] = "adam"
    """With adamw, algo.weight_decay acts apart from the gradient; with the others, through it."""
    epsilon_start: PositiveFraction = 1.0
    """An agent's chance of acting at random, at first."""
    epsilon_end: PositiveFraction = 0.05
    """The same, once it has stopped falling."""
    epsilon_fraction: PositiveFraction = 0.2
    """The part of run.horizon over which epsilon falls."""
    dueling: bool = True
    """Learn a state's value and its actions' advantages apart."""
    td_lambda: Fraction = 0.6
    """The decay of TD(lambda) targets; 0 gives one-step targets."""
    loss: Literal["squared", "huber"] = "squared"
    """The loss on the error of a value."""


class QSettings(ValueSettings, ReplaySettings):
    batch_size: BatchSize = 32
    """Sequences in each update."""
    window: Annotated[Whole, Field(le=100_000)] = 16
    """Steps in a replayed sequence. 0 replays whole episodes, or 32 steps if those may pass 200."""
    burn_in: Annotated[Whole, Field(le=100_000)] = 4
    """Steps before a window that only warm the memory up."""
    double_q: bool = True
    """Choose the next action with the trained network, and value it with the target."""
    action_gap: Annotated[Fraction, Field(lt=1)] = 0.95
    """Advantage learning: lower a target by this part of its action's gap to the best one."""
    target_interval: Steps = 1
    """Updates between moves of the target."""
    tau: PositiveFraction = 0.02
    """How far the target moves each time. 1, with a long interval, gives hard targets."""


class IQLSettings(QSettings):
    mixer: ClassVar[None] = None


class VDNSettings(QSettings):
    mixer: ClassVar[str] = "vdn"


class QMIXSettings(QSettings):
    mixer: str = "qmix"
    """The mixer: qmix, entity, FILE.py:CLASS, or one that was registered from Python."""
    mixer_width: Width = 32
    """The mixer's hidden width. Its hypernetworks are twice as wide."""


class QPLEXSettings(QSettings):
    mixer: ClassVar[str] = "qplex"
    mixer_width: Width = 32
    """The hidden width of the mixer's networks."""
    mixer_heads: Annotated[Count, Field(le=64)] = 4
    """The heads that weigh each agent's advantage."""


class PQNSettings(ValueSettings):
    mixer: ClassVar[str] = "vdn"
    warmup: ClassVar[int] = 0
    priority_exponent: ClassVar[float] = 0.0
    action_gap: ClassVar[float] = 0.0
    # PQN has no replay to average over, and its targets count its own random moves.
    learning_rate: Rate = 1e-3
    td_lambda: Fraction = 0.5
    epsilon_fraction: PositiveFraction = 0.1
    epochs: Annotated[Count, Field(le=1000)] = 2
    """Passes over each rollout."""
    minibatches: Annotated[Count, Field(le=100_000)] = 4
    """Updates in each pass. Each takes the whole sequences of some copies."""
