"""Networks for a whole team: agents that think alone, and agents that talk over a graph."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.nn.graph import GraphAttention, GraphConvolution, nearest_neighbours
from covey.nn.layout import Layout
from covey.nn.torsos import GroupTorso, Torso
from covey.types import Group, Team, Tree

ByGroup = dict[str, Array]
# From an agent's group, its row in that and its outputs [B, size], its action [B, width].
Pick = Callable[[Group, Array | int, Array], Array]


class Images(NamedTuple):
    """Those of all the environment's agents, for an `EncodedNetwork`."""

    pixels: dict[str, Array]  # by `Image.name`: [T, B, n, size], standardised
    visible: Array  # bool [T, B, all agents]: the others may see its image


class Inputs(NamedTuple):
    """T steps of B copies, for a team of N agents."""

    features: ByGroup  # [T, B, n, inputs]
    fresh: Array  # bool [T, B, N]: memory must clear before this step
    present: Array  # bool [T, B, N]: it is here and living, so others may hear it
    position: Array  # [T, B, N, size], of size 0 where there are none
    waiting: Array | None = None  # bool [T, B, N]: memory must stay as it is over this step
    images: Images | None = None
    state: Array | None = None  # [T, B, size]: the global state, for a central critic alone
    # For a joint network, [T, B, n, width]: one-hot heads and the continuous part, or else zeros.
    actions: ByGroup | None = None


@dataclass(frozen=True)
class NetworkSpec:
    """What a network is asked to be."""

    team: Team
    inputs: dict[str, int]  # by group
    outputs: dict[str, int]
    hidden: tuple[int, ...]
    share_parameters: bool
    gain: float  # the scale of the output layer's first weights
    recurrent: bool
    neighbours: int
    graph_layers: int
    attention_heads: int
    layer_norm: bool = False
    graph_residual: bool = True
    state_size: int = 0  # of `Inputs.state`
    layouts: dict[str, Layout] = field(default_factory=dict)  # by group, where inputs hold sets


class Network(eqx.Module):
    """Maps a team's inputs to each agent's outputs. Every array in it is trained."""

    def initial_carry(self, copies: int) -> Tree:
        """The memory of `copies` episodes, copies first. A network without memory has none."""
        return ()

    @abstractmethod
    def __call__(self, carry: Tree, inputs: Inputs) -> tuple[Tree, ByGroup]:
        """The carry after the last step, and outputs [T, B, n, outputs] by group."""

    def while_acting(self, carry: Tree, inputs: Inputs, pick: Pick) -> tuple[Tree, ByGroup]:
        """This is called for one step whose actions aren't chosen yet. `pick` chooses one."""
        return self(carry, inputs)


MakeTorso = Callable[[NetworkSpec, str, Array], eqx.Module]  # for a group, by its name


def flat_torso(spec: NetworkSpec, group: str, key: Array) -> Torso:
    sizes = spec.inputs[group], *spec.hidden, spec.outputs[group]
    return Torso(sizes, spec.recurrent, spec.gain, key, spec.layer_norm)


class Independent(Network):
    """Each agent's outputs depend on its own inputs alone."""

    uses_positions = False

    torsos: dict[str, GroupTorso]
    team: Team = eqx.field(static=True)

    def __init__(self, spec: NetworkSpec, key: Array, make_torso: MakeTorso = flat_torso) -> None:
        self.team = spec.team
        self.torsos = {
            group.name: GroupTorso(
                group.size,
                spec.share_parameters,
                partial(make_torso, spec, group.name),
                jax.random.fold_in(key, i),
            )
            for i, group in enumerate(spec.team.groups)
        }

    def initial_carry(self, copies: int) -> ByGroup:
        return {name: torso.initial_carry(copies) for name, torso in self.torsos.items()}

    def __call__(self, carry: ByGroup, inputs: Inputs) -> tuple[ByGroup, ByGroup]:
        carries, outputs = {}, {}
        for group, slot in self.team.slots():
            name, waiting = group.name, inputs.waiting
            flags = inputs.fresh[..., slot], None if waiting is None else waiting[..., slot]
            carries[name], outputs[name] = self.torsos[name](
                carry[name], inputs.features[name], *flags
            )
        return carries, outputs


class Recurrent(Independent):
    """Independent agents whose last hidden layer is a GRU."""

    recurrent = True


class GCN(Network):
    """Agents encode their inputs to one width, exchange them with neighbours, then think alone."""

    reads_state = False
    attends = False

    encoders: Independent
    layers: tuple[GraphConvolution | GraphAttention, ...]
    decoders: Independent
    neighbours: int = eqx.field(static=True)
    residual: bool = eqx.field(static=True)

    def __init__(
        self,
        spec: NetworkSpec,
        key: Array,
        encoder: Callable[[NetworkSpec, Array], Independent] = Independent,
    ) -> None:
        encoder_key, decoder_key, *keys = jax.random.split(key, 2 + spec.graph_layers)
        width = spec.hidden[0]
        code, heard = (dict.fromkeys(spec.inputs, size) for size in (width, 2 * width))
        self.encoders = encoder(
            replace(spec, outputs=code, hidden=(), gain=1.0, recurrent=False), encoder_key
        )
        self.layers = tuple(
            GraphAttention(width, spec.attention_heads, key)
            if self.attends
            else GraphConvolution(width, key)
            for key in keys
        )
        self.decoders = Independent(
            replace(spec, inputs=heard, hidden=spec.hidden[1:] or spec.hidden), decoder_key
        )
        self.neighbours, self.residual = spec.neighbours, spec.graph_residual

    def initial_carry(self, copies: int) -> ByGroup:
        return self.decoders.initial_carry(copies)

    def __call__(self, carry: ByGroup, inputs: Inputs) -> tuple[ByGroup, ByGroup]:
        team = self.encoders.team
        _, codes = self.encoders(self.encoders.initial_carry(inputs.fresh.shape[1]), inputs)
        own = heard = jax.nn.relu(join(team, codes))
        graph = nearest_neighbours(inputs.position, inputs.present, self.neighbours)
        for layer in self.layers[:-1]:
            # Without the residual, agents that all hear all have nothing new to say.
            if self.residual:
                own = heard = jax.nn.relu(own + layer(own, graph))
            else:
                heard = jax.nn.relu(layer(heard, graph))
        heard = jax.nn.relu(self.layers[-1](heard, graph))
        # A mean over neighbours forgets who is who, so each agent also keeps its own code.
        nodes = jnp.concatenate([own, heard], -1)
        features = {group.name: nodes[..., slot, :] for group, slot in team.slots()}
        return self.decoders(carry, inputs._replace(features=features))


class GAT(GCN):
    """The same, where each agent learns how much to attend to each neighbour."""

    attends = True


def join(team: Team, by_group: ByGroup, axis: int = -2) -> Array:
    """Put a team's groups end to end on the agent axis."""
    return jnp.concatenate([by_group[group.name] for group in team.groups], axis)
