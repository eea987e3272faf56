"""The `algo.*` settings that all learners have, and those of the ones that replay."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from covey.learners.parts import is_entity
from covey.settings.base import (
    Count,
    Fraction,
    NonNegative,
    PositiveFraction,
    Settings,
    Steps,
    Weight,
    Whole,
)

Width = Annotated[Count, Field(le=65_536)]
BatchSize = Annotated[Count, Field(le=1_000_000)]


class LearnerSettings(Settings):
    gamma: Fraction = 0.99
    """The discount."""
    network: str = "mlp"
    """The agents' network: mlp, gru, entity, gcn, gat or FILE.py:CLASS. Graphs let agents talk."""
    hidden: Annotated[tuple[Width, ...], Field(min_length=1, max_length=64)] = (64, 64)
    """The widths of the hidden layers. Where there is a GRU, it is the last of them."""
    layer_norm: bool = False
    """Normalise each hidden layer of the MLPs, before its ReLU."""
    share_parameters: bool = True
    """Let the agents of one role use one network."""
    see_number: bool = True
    """Tell agents that share a network which of them each is. An entity network isn't told."""
    see_last_action: bool = False
    """Add each agent's last action to its observation, for critics too."""
    see_all: bool = False
    """Give each agent everyone's observations."""
    history: Annotated[Count, Field(le=1000)] = 1
    """How many of the latest observations an agent sees at once."""
    normalise_observations: bool = True
    """Standardise observations by their running mean and variance."""
    encoder: Literal["conv", "flat"] = "conv"
    """How images are read: by a convolutional encoder, or flattened at their full size."""
    image_size: Annotated[Count, Field(ge=4, le=16_384)] = 64
    """For the convolutional encoder, images are shrunk to at most this on their longer side."""
    use_state: bool = True
    """Let MLP central critics and mixers read state(), and not the joined observations."""
    recurrent: bool = False
    """Give an entity, gcn or gat network a GRU as well."""
    neighbours: Count = 3
    """How many of its nearest team-mates an agent hears, with gcn or gat."""
    position_slice: tuple[Whole, Whole] = (0, 0)
    """[start, stop] of the position in an observation; [0, 0] takes it from the environment."""
    graph_layers: Annotated[Count, Field(le=32)] = 1
    """Rounds of exchange between neighbours."""
    attention_heads: Annotated[Count, Field(le=1024)] = 4
    """The heads of a gat layer."""
    ensemble: Annotated[Count, Field(le=16)] = 1
    """Sub-policies. One is drawn for each episode, and learns only from its own episodes."""
    max_grad_norm: NonNegative = 10.0
    """Scale gradients down to this norm; 0 leaves them alone."""
    weight_decay: Weight = 0.0
    """Decay of the weights. It acts as in AdamW, unless a Q-learner's optimiser is another."""
    final_rate_fraction: PositiveFraction = 0.1
    """Learning rates fall linearly to this fraction over run.horizon, and stay there."""

    @model_validator(mode="after")
    def _network_fits(self) -> Self:
        if self.recurrent and self.network == "mlp":
            raise ValueError("algo.recurrent is for entity, gcn and gat. Set algo.network=gru.")
        for kind in "critic", "mixer":
            if self._has_entity(kind) and not self.reads_entities:
                raise ValueError(f"algo.{kind}=entity needs algo.network=entity.")
        if self.reads_entities and self.see_all:
            raise ValueError("An entity network reads one agent's view, so not with algo.see_all.")
        attends = "gat" in (self.network, getattr(self, "critic", "")) or self._has_entity("critic")
        if attends and self.hidden[0] % self.attention_heads:
            raise ValueError(
                f"algo.attention_heads ({self.attention_heads}) must divide "
                f"the first of algo.hidden ({self.hidden[0]})."
            )
        start, stop = self.position_slice
        if start >= stop and (start, stop) != (0, 0):
            raise ValueError("algo.position_slice must be [start, stop], with start below stop.")
        return self

    @property
    def has_memory(self) -> bool:
        return self.recurrent or self.network == "gru"

    @property
    def reads_entities(self) -> bool:
        return self._has_entity("network")

    @property
    def may_use_state(self) -> bool:
        return self.use_state and not (self._has_entity("critic") or self._has_entity("mixer"))

    @property
    def reads_state(self) -> bool:
        is_graph = getattr(self, "critic", "") in ("gcn", "gat")
        return self.may_use_state and is_central(type(self)) and not is_graph

    @property
    def uses_positions(self) -> bool:
        return self.network not in ("mlp", "gru") and not self.reads_entities

    def _has_entity(self, kind: str) -> bool:
        return is_entity(kind, getattr(self, kind, ""))


class CentralSettings(Settings):
    critic: str = "mlp"
    """The central critic: mlp on the state, entity, gcn or gat over agents, or FILE.py:CLASS."""
    shared_critic: bool = False
    """One critic with an output for each agent, in place of a critic for each."""


def is_central(settings: type[Settings]) -> bool:
    """Whether they are for a critic or a mixer that sees the whole environment."""
    return not {"critic", "mixer_width"}.isdisjoint(settings.model_fields)


class OffPolicySettings(LearnerSettings):
    scale_rewards: bool = True
    """Scale rewards for learning while the largest so far is under 0.25 or over 50."""
    normalise_rewards: bool = False
    """Within those bounds, scale them to a root mean square of 1, so that rare ones stand out."""


class ReplaySettings(OffPolicySettings):
    replay_size: Steps = 100_000
    """Steps that the replay holds."""
    warmup: Whole = 5_000
    """Steps of random play before the first update."""
    update_interval: Steps = 100
    """Steps between rounds of updates."""
    updates_per_round: Annotated[Count, Field(le=10_000)] = 1
    """Updates in each round."""
