"""The `algo.*` settings that all learners have, and those of the ones that replay."""

from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from covey.learners.parts import PARTS, Part, declares, find_part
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

CENTRAL_PARTS = "critic", "mixer"
Width = Annotated[Count, Field(le=65_536)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1, max_length=64)]
BatchSize = Annotated[Count, Field(le=1_000_000)]


class LearnerSettings(Settings):
    acts_centrally: ClassVar[bool] = False  # each action depends on those chosen before it

    gamma: Fraction = 0.997
    """The discount. Where the length of episodes is known, the default follows it."""
    network: str = "mlp"
    """The agents' network: mlp, gru, entity, gcn, gat or FILE.py:CLASS. Graphs let agents talk."""
    hidden: Widths = (128, 64)
    """The widths of the hidden layers. Where there is a GRU, it is the last of them."""
    layer_norm: bool = True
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
    """Give the network memory. That of gru always has it."""
    nearest: Annotated[Whole, Field(le=1000)] = 0
    """Read only so many of each set of entities, nearest first and with distances. 0 is off."""
    neighbours: Count = 3
    """How many of its nearest team-mates an agent hears, with gcn or gat."""
    position_slice: tuple[Whole, Whole] = (0, 0)
    """[start, stop] of the position in an observation; [0, 0] takes it from the environment."""
    graph_layers: Annotated[Count, Field(le=32)] = 1
    """Rounds of exchange between neighbours."""
    graph_residual: bool = True
    """Between those rounds, add what an agent has heard to its own code, and don't replace it."""
    attention_heads: Annotated[Count, Field(le=1024)] = 4
    """The heads of a gat layer."""
    ensemble: Annotated[Count, Field(le=16)] = 1
    """Sub-policies. One is drawn for each episode, and learns only from its own episodes."""
    max_grad_norm: NonNegative = 10.0
    """Scale gradients down to this norm; 0 leaves them alone."""
    weight_decay: Weight = 0.0
    """Decay of the weights. It acts as in AdamW, unless a Q-learner's optimiser is another."""
    final_rate_fraction: PositiveFraction = 0.03
    """Learning rates fall linearly to this fraction over run.horizon, and stay there."""

    @model_validator(mode="after")
    def _network_fits(self) -> Self:
        for kind in CENTRAL_PARTS:
            if self.has_trait(kind, "reads_entities") and not self.reads_entities:
                raise ValueError(f"algo.{kind}={getattr(self, kind)} needs algo.network=entity.")
        if self.has_trait("network", "joint") and not self.acts_centrally:
            raise ValueError(
                f"algo.network={self.network} reads its team's actions, and only the algorithms "
                "mat and sable give it those. Train one of them."
            )
        if self.acts_centrally and not self.has_trait("network", "joint"):
            raise ValueError(
                f"The agents of algo.network={self.network} don't see one another's actions, so "
                "they make no joint policy. Leave it out, or use mappo."
            )
        attends = any(self.has_trait(kind, "attends") for kind in self.named_parts)
        if attends and self.hidden[0] % self.attention_heads:
            raise ValueError(
                f"algo.attention_heads ({self.attention_heads}) must divide "
                f"the first of algo.hidden ({self.hidden[0]})."
            )
        start, stop = self.position_slice
        if start >= stop and (start, stop) != (0, 0):
            raise ValueError("algo.position_slice must be [start, stop], with start below stop.")
        return self

    @cached_property  # or a user's file would be read again, while they edit it
    def named_parts(self) -> dict[str, Part]:
        """The network, and any critic or mixer, that these settings name."""
        fields = type(self).model_fields
        return {kind: find_part(kind, getattr(self, kind)) for kind in PARTS if kind in fields}

    def has_trait(self, kind: str, trait: str) -> bool:
        """Whether there is a part of this kind, and it has this trait."""
        return kind in self.named_parts and declares(self.named_parts[kind], trait)

    @property
    def has_memory(self) -> bool:
        return self.recurrent or self.has_trait("network", "recurrent")

    @property
    def reads_entities(self) -> bool:
        return self.has_trait("network", "reads_entities")

    @property
    def reads_sets(self) -> bool:
        """Whether observations are cut into sets of entities, for any kind of network."""
        return self.reads_entities or self.nearest > 0

    @property
    def uses_positions(self) -> bool:
        return self.has_trait("network", "uses_positions")

    @property
    def critic_hears(self) -> int:
        """How many neighbours a node of a graph critic hears, or 0 if it hears all."""
        return getattr(self, "critic_neighbours", 0)

    @property
    def may_use_state(self) -> bool:
        """A critic or a mixer that reads entities finds them in the joined observations."""
        reads_entities = any(self.has_trait(kind, "reads_entities") for kind in CENTRAL_PARTS)
        return self.use_state and not reads_entities

    @property
    def reads_state(self) -> bool:
        """Whether a critic or a mixer reads the environment's own state, if it has one."""
        central = [kind for kind in CENTRAL_PARTS if kind in self.named_parts]
        all_read_it = all(self.has_trait(kind, "reads_state") for kind in central)
        return self.may_use_state and is_central(type(self)) and all_read_it


class CriticSettings(Settings):
    critic_sees_number: bool = True
    """Where algo.see_number tells agents which each is, tell the critic that they share too."""


class CentralSettings(CriticSettings):
    critic: str = "mlp"
    """The central critic: mlp on the state, entity, gcn or gat over agents, or FILE.py:CLASS."""
    critic_neighbours: Whole = 0
    """How many of its nearest agents each node of a graph or entity critic hears. 0 is all."""
    shared_critic: bool = True
    """One critic with an output for each agent, in place of a critic for each."""


def is_central(settings: type[Settings]) -> bool:
    """Whether they are for a critic or a mixer that sees the whole environment."""
    return not {"critic", "mixer_width"}.isdisjoint(settings.model_fields)


class OffPolicySettings(LearnerSettings):
    gamma_start: Fraction = 0.833
    """Until an episode terminates, the discount rises from this to algo.gamma. 1 turns that off."""
    gamma_start_share: Fraction = 0.0
    """It starts higher, where that is needed to see this share of the episodes' mean length."""
    scale_rewards: bool = True
    """Scale rewards for learning while the largest so far is under 0.25 or over 50."""
    normalise_rewards: bool = True
    """Within those bounds, scale them to a root mean square of 1, so that rare ones stand out."""
    conservative: Weight = 0.0
    """The weight of a loss that keeps the policy near the actions that it learns from."""
    conservative_fraction: Fraction = 0.0
    """The part of run.horizon over which that weight fades; 0 keeps it."""


class ReplaySettings(OffPolicySettings):
    replay_size: Steps = 100_000
    """Steps that the replay holds."""
    warmup: Whole = 5_000
    """Steps of random play before the first update."""
    update_interval: Steps = 128
    """Steps between rounds of updates."""
    updates_per_round: Annotated[Count, Field(le=10_000)] = 1
    """Updates in each round."""
    priority_exponent: Fraction = 0.0
    """Prioritised replay: draw in proportion to errors to this power, such as 0.6. 0 is uniform."""
    priority_correction: Fraction = 0.4
    """The power of its importance weights at first. It rises to 1 over run.horizon."""
