"""Builds the critic that a team's settings describe."""

from dataclasses import replace

from jax import Array

from covey.learners.parts import make_part
from covey.learners.preprocessor import Preprocessor
from covey.learners.settings import CentralSettings, CriticSettings
from covey.nn.critics import CentralCritic, Critic, FlatValue, GraphValue, LocalCritic
from covey.nn.encoders import EncodedCritic, code_size
from covey.nn.entities import EntityNetwork
from covey.nn.networks import Independent
from covey.types import Team


def make_critic(preprocessor: Preprocessor, sees_actions: bool, key: Array) -> Critic:
    """A central critic if the settings describe one, and otherwise a local one."""
    team, s = preprocessor.team, preprocessor.settings
    assert isinstance(s, CriticSettings)
    groups, everyone = team.spec.groups, Team(team.spec, team.spec.roles)
    widths = {g.name: g.action.width if sees_actions else 0 for g in groups}
    numbered = tuple(g.name for g in groups if s.critic_sees_number and preprocessor.is_numbered(g))
    nodes = {
        g.name: preprocessor.encoded_size(g) + widths[g.name] + g.size * (g.name in numbered)
        for g in groups
    }
    is_dueling = getattr(s, "dueling_critic", False)
    outputs = {g.name: 1 + is_dueling * g.action.choices for g in groups}
    spec = preprocessor.network_spec(nodes, outputs, gain=0.3)
    layouts = {name: replace(each, action=widths[name]) for name, each in spec.layouts.items()}
    spec, state_size = replace(spec, layouts=layouts), preprocessor.global_state_size
    is_central, is_flat = isinstance(s, CentralSettings), s.named_parts.get("critic") is FlatValue
    is_shared = isinstance(s, CentralSettings) and s.shared_critic

    def make_value(key: Array) -> FlatValue | GraphValue:
        if is_flat:
            size = state_size + sum(g.size * widths[g.name] for g in groups)
            return FlatValue(spec, size, team.size if is_shared else 1, key)
        # Beside an environment's own state, a network over agents gets the images' codes too.
        codes = sum(g.size * code_size(team.spec, g) for g in groups if preprocessor.state_size)
        neighbours = s.critic_hears or s.neighbours  # without positions, each hears all
        asked = replace(spec, team=everyone, state_size=state_size + codes, neighbours=neighbours)
        return GraphValue(make_part("critic", s, asked, key), everyone, numbered)

    critic: Critic
    if is_central:
        critic = CentralCritic(make_value, team, is_shared, key)
    else:
        network = EntityNetwork(spec, key, aims=False) if layouts else Independent(spec, key)
        critic = LocalCritic(network, numbered)
    if is_flat and preprocessor.state_size:  # it reads no observation, and so no image
        return critic
    encoder = preprocessor.encoder(is_central, key)
    return EncodedCritic(encoder, critic) if encoder else critic
