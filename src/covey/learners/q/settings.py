from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from covey.errors import unknown
from covey.learners.settings import BatchSize, ReplaySettings, Width
from covey.nn.mixers import MIXERS
from covey.settings.base import (
    Fraction,
    PositiveFraction,
    Rate,
    Steps,
    Whole,
)


class QSettings(ReplaySettings):
    network: str = "gru"
    """The agents' network: mlp, gru, gcn or gat. With gcn or gat, agents communicate to act."""
    see_last_action: bool = True
    """Add each agent's last action to its observation, for critics too."""
    learning_rate: Rate = 1e-3
    """The optimiser's rate."""
    optimiser: Literal["adam", "adamw", "rmsprop"] = "adam"
    """With adamw, algo.weight_decay acts apart from the gradient; with the others, through it."""
    batch_size: BatchSize = 32
    """Sequences in each update."""
    window: Annotated[Whole, Field(le=100_000)] = 0
    """Steps in a replayed sequence. 0 replays whole episodes, or 32 steps if those may pass 200."""
    burn_in: Annotated[Whole, Field(le=100_000)] = 8
    """Steps before a window that only warm the memory up."""
    epsilon_start: PositiveFraction = 1.0
    """An agent's chance of acting at random, at first."""
    epsilon_end: PositiveFraction = 0.05
    """The same, once it has stopped falling."""
    epsilon_fraction: PositiveFraction = 0.2
    """The part of run.horizon over which epsilon falls."""
    double_q: bool = True
    """Choose the next action with the trained network, and value it with the target."""
    dueling: bool = False
    """Learn a state's value and its actions' advantages apart."""
    td_lambda: Fraction = 0.6
    """The decay of TD(lambda) targets; 0 gives one-step targets."""
    loss: Literal["squared", "huber"] = "squared"
    """The loss on the error of a value."""
    target_interval: Steps = 1
    """Updates between moves of the target."""
    tau: PositiveFraction = 0.01
    """How far the target moves each time. 1, with a long interval, gives hard targets."""


class IQLSettings(QSettings):
    mixer: ClassVar[None] = None


class VDNSettings(QSettings):
    mixer: ClassVar[str] = "vdn"
    mixer_width: ClassVar[int] = 0


class QMIXSettings(QSettings):
    mixer: str = "qmix"
    """The mixer: qmix, or one that was registered from Python."""
    mixer_width: Width = 32
    """The mixer's hidden width. Its hypernetworks are twice as wide."""

    @field_validator("mixer")
    @classmethod
    def _known_mixer(cls, name: str) -> str:
        if name not in MIXERS:
            raise unknown("mixer", name, MIXERS)
        return name
