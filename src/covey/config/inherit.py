"""Weights that a new run takes from earlier ones: frozen teams, and `--init`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import jax

from covey.config.file import Config
from covey.config.places import check_rules, read_run_policy
from covey.envs.source import Source
from covey.errors import InputError, prefaced
from covey.learners.algorithms import RESERVED, find_algorithm
from covey.learners.clones import from_clone
from covey.learners.fixed import FrozenPolicy
from covey.learners.policy import TeamPolicy
from covey.learners.pool import Population
from covey.learners.refit import refitted
from covey.learners.teams import Player, StoredPolicy, Teams
from covey.settings.text import Table
from covey.spaces.regroup import act_alike
from covey.store.seeds import population
from covey.system.trees import from_tensors, to_tensors
from covey.types import EnvSpec, Team

# The settings that give a policy's weights their shapes and their meaning.
SHAPING = (
    *("network", "hidden", "layer_norm", "dueling", "nearest"),
    *("attention_heads", "blocks", "decay", "graph_residual"),
    *("see_number", "see_last_action", "history", "normalise_observations"),
    *("see_all", "recurrent", "neighbours", "graph_layers", "position_slice", "distribution"),
)


def fitted(
    run: object, policy: StoredPolicy, source: Source, roles: Mapping[str, str] | None = None
) -> StoredPolicy:
    with prefaced(f"The policy of {run} doesn't fit {source.label}:"):
        return refitted(policy, source.spec, roles or {})


def network_settings(start: Teams, roles: Sequence[str]) -> Table:
    """Returns the `algo.*` settings that a team takes over from the run that it starts from."""
    settings = next((p.settings for p in start.players if set(p.roles) & set(roles)), {})
    kept = {key: settings[key] for key in SHAPING if key in settings}
    if settings.get("share_parameters") is False:
        kept["share_parameters"] = False
    if kept.get("network") not in RESERVED:
        kept.pop("network", None)  # a user's code runs only if they name it
    return kept


def is_clone(start: Teams, roles: Sequence[str]) -> bool:
    players = (p for p in start.players if p.learns and set(p.roles) & set(roles))
    return any("bc" in find_algorithm(p.algorithm).lineage for p in players)


def inherited_policies(config: Config, teams: Teams, source: Source) -> dict[int, TeamPolicy]:
    """Returns, by team number, the policies that don't start untrained."""
    skeletons = jax.eval_shape(teams.new_policies, 0)
    start = read_alike(config.init, source) if config.init else None
    policies: dict[int, TeamPolicy] = {}
    for i, (player, team) in enumerate(zip(teams.players, teams, strict=True)):
        if player.source:
            policies[i] = _frozen(config, team, player, source)
        elif player.learns and start and not player.mirrors:
            earlier = start.only(player.roles)
            if earlier.teams.players[0].mirrors:
                raise InputError(
                    f"The sides of {config.init} share one policy. Add --self-play "
                    "--set run.share_policy=true."
                )
            cure = "Give it the algorithm and the network settings that it had there."
            try:
                if is_clone(earlier.teams, player.roles) and not player.is_from_scratch:
                    cure = "Make the clone with the network settings that this run has."
                    policies[i] = from_clone(teams.learners[i], earlier.policies[0])
                else:
                    policies[i] = _adopt(skeletons[i], player, earlier)
            except ValueError as error:
                raise InputError(
                    f"Team {team.name} can't start from {config.init}: {error}. {cure}"
                ) from None
    return policies


def _frozen(config: Config, team: Team, player: Player, source: Source) -> TeamPolicy:
    who = config.teams[team.name]
    names = population(who, config.run["pool_size"])[: player.population]
    stored = [read_alike(name, source, player.roles) for name in names or [who]]
    members = [FrozenPolicy(team, each.policies) for each in stored]
    if len({jax.tree.structure(member) for member in members}) > 1:
        raise InputError(
            f"The seeds in {who} differ in their settings, so they make no population."
        )
    return Population.of(members) if names else members[0]


def _adopt(skeleton: TeamPolicy, player: Player, start: StoredPolicy) -> TeamPolicy:
    trained, earlier = start.policies[0], start.teams.players[0]
    if trained.team.roles != skeleton.team.roles:
        raise ValueError(f"that run's team is {trained.team.name}")
    if type(trained) is not type(skeleton):
        raise ValueError(f"that run's policy, of {earlier.algorithm}, is of another kind")
    # The weights of either distribution have the same shapes, and other meanings.
    distribution = earlier.settings.get("distribution")
    continuous = any(group.action.continuous for group in trained.team.groups)
    if continuous and distribution != player.settings.get("distribution"):
        raise ValueError(f"that run has algo.distribution={distribution}")
    of_joint = ("attention_heads", "decay") if trained.acts_centrally else ()
    for key in ("layer_norm", *of_joint):
        if (was := earlier.settings.get(key)) != player.settings.get(key):
            raise ValueError(f"that run has algo.{key}={str(was).lower()}")
    return from_tensors(skeleton, to_tensors(trained))


def read_fitting(run: str, source: Source, roles: Sequence[str] = ()) -> StoredPolicy:
    """Reads a run's policy, refitted to `source`. With `roles`, it keeps only their teams."""
    # Those teams may have had other roles in their own run.
    policy = read_run_policy(run)
    policy = fitted(run, policy.of(Team(source.spec, tuple(roles))) if roles else policy, source)
    check_rules(run, policy.teams)
    theirs, ours = policy.teams.spec, source.spec
    if not (act_alike(theirs, ours) if roles else theirs.groups == ours.groups):
        raise InputError(
            f"The policy of {run} can play {source.label} only in `covey eval` and `covey render`. "
            "Its own environment orders the agents or splits their actions differently, or it "
            "had other roles, as run.roles gives them, or a --team of single agents."
        )
    return policy


def read_alike(run: str, source: Source, roles: Sequence[str] = ()) -> StoredPolicy:
    """Reads a run's policy, and refuses it unless it can share rollouts with `source`'s teams."""

    def reading(spec: EnvSpec) -> tuple:
        images = {
            (agent, replace(image, group=""))
            for group in spec.groups
            for agent in group.agents
            for image in spec.images_in(group)
        }
        return images, spec.origins

    policy = read_fitting(run, source, roles)
    if reading(policy.teams.spec) != reading(source.spec):
        raise InputError(
            f"The policy of {run} reads its observations otherwise than the rest. All must have "
            "one algo.encoder and algo.image_size, and any clock in them must start alike."
        )
    return policy
