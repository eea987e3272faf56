"""Builds the critic that a team's settings describe."""

from dataclasses import replace

from jax import Array

from covey.learners.parts import make_part
from covey.learners.preprocessor import Preprocessor
from covey.learners.settings import CentralSettings, CriticSettings
from covey.nn.critics import CentralCritic, Critic, FlatValue, LocalCritic, NodeValue
from covey.nn.encoders import EncodedCritic, code_size
from covey.nn.entities import EntityNetwork
from covey.nn.networks import Independent


def make_critic(preprocessor: Preprocessor, sees_actions: bool, key: Array) -> Critic:
    """Make a central critic if the settings describe one, and otherwise a local one."""
    team, everyone, s = preprocessor.team, preprocessor.everyone, preprocessor.settings
    assert isinstance(s, CriticSettings)
    groups = everyone.groups
    widths = {g.name: g.action.width if sees_actions else 0 for g in groups}
    numbered = tuple(g.name for g in groups if s.critic_sees_number and preprocessor.is_numbered(g))
    inputs = {
        g.name: preprocessor.encoded_size(g) + widths[g.name] + g.size * (g.name in numbered)
        for g in groups
    }
    is_dueling = getattr(s, "dueling_critic", False)
    outputs = {g.name: 1 + is_dueling * g.action.choices for g in groups}
    spec = preprocessor.network_spec(inputs, outputs, gain=0.3)
    layouts = {name: replace(each, action=widths[name]) for name, each in spec.layouts.items()}
    spec = replace(spec, layouts=layouts)

    def flat_value(key: Array) -> FlatValue:
        assert isinstance(s, CentralSettings)
        size = preprocessor.global_state_size + sum(g.size * widths[g.name] for g in groups)
        return FlatValue(spec, size, team.size if s.shared_critic else 1, key)

    def node_value(key: Array) -> NodeValue:
        # Beside an environment's own state, a network over agents gets the images' codes too.
        codes = sum(g.size * code_size(team.spec, g) for g in groups if preprocessor.state_size)
        state_size = preprocessor.global_state_size + codes
        neighbours = s.critic_hears or s.neighbours  # without positions, each hears all
        asked = replace(spec, team=everyone, state_size=state_size, neighbours=neighbours)
        return NodeValue(make_part("critic", s, asked, key), everyone, numbered)

    critic: Critic
    if isinstance(s, CentralSettings):
        is_flat = s.named_parts["critic"] is FlatValue
        critic = CentralCritic(flat_value if is_flat else node_value, team, s.shared_critic, key)
        if is_flat and preprocessor.state_size:  # it reads no observation, and so no image
            return critic
    else:
        network = EntityNetwork(spec, key, aims=False) if layouts else Independent(spec, key)
        critic = LocalCritic(network, team, numbered)
    encoder = preprocessor.encoder(isinstance(s, CentralSettings), key)
    return EncodedCritic(encoder, critic) if encoder else critic
