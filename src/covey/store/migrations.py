"""Brings what an earlier format stored up to today's, in memory. The files are never rewritten.

Arrays are stored by their paths in a tree, so renaming or adding a field needs a step here.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from covey.envs.base import Env
from covey.envs.battle.data import MAPS, Map
from covey.envs.battle.duel import Duel
from covey.envs.battle.env import BattleEnv
from covey.envs.battle.game.units import NOBODY
from covey.envs.particle.scenario import Nearsighted, Scenario
from covey.envs.particle.scenarios import SCENARIOS
from covey.learners.base import Learner
from covey.learners.teams import Teams
from covey.settings.text import Table
from covey.store.tensors import FORMAT, Contents
from covey.system.sources import digest
from covey.system.trees import Tensors, by_name
from covey.types import Tree

_RENAMED_IN_2 = {
    r"(^|/)senses/moments/": r"\1preprocessor/stats/",
    r"^situation/": "rollout_state/",
    r"/(\d+)/senses/": r"/\1/history/",
    r"/(state|value)_moments/": r"/\1_stats/",
    r"/owed$": "/steps_since_update",
}
_EMPTY_IN_1 = r"/(pending|held|replay/played)/|/step/(waiting|away)$"
_EMPTY_IN_4 = r"^(health|first_episodes)/|/replay/(played|frames|actions|carry)/|/has_terminated$"
_EMPTY_IN_7 = r"/landmarks_covered$|/endings/"
_EMPTY_IN_8 = r"/metrics/win_rate$"  # SMAX had none
_UNITS = "rollout_state/world/units/"

# Settings that came later, with the values that were in effect before.
_OLD_RUN = {"eval_sample": False, "roles": {}, "team_reward": "own", "shaping": 0.6}
_OLD_RUN |= {"self_play": False, "pool_share": 0.25, "pool_size": 32}
_OLD_RUN |= {"presets": True, "kernels": "auto", "width": 1, "eval_env": {}}
_OLD_RUN |= {"python": "", "infos": [], "vary": {}, "limits": {}}
_OLD_WORLD = {"arena": 1.0, "physics": "mpe2"}
_OLD_SIGHT = {"num_agent_neighbors": 0, "num_landmark_neighbors": 0}


def upgrade_config(table: Table) -> Table:
    """A run's config.toml gains the settings that came later, as it had them in effect."""
    version, env, run = table.get("format", FORMAT), table.get("env"), table.get("run")
    if version == FORMAT:
        return table
    if table.get("environment") == "jax:covey.experiments.paper.control:Honest":
        table["environment"] = "jax:covey.papers.control:Honest"
    is_battle = _is_battle(env)
    if is_battle and version < 3:  # it left out SMAC's unused zero
        table["env"].setdefault("obs_timestep_blank", not table["env"].get("obs_timestep_number"))
    if is_battle and version < 12:
        table["env"].setdefault("obs_wipe_unspotted", False)
    if isinstance(env, dict) and {"walls", "discrete_messages"} <= env.keys():
        scenario = SCENARIOS.get(table.get("environment", ""), Scenario)
        table["env"] = _OLD_WORLD | (_OLD_SIGHT if issubclass(scenario, Nearsighted) else {}) | env
    if isinstance(run, dict) and "checkpoint_seconds" in run and "horizon" in run:
        # Outside battles, sides with the same spaces shared a policy, whatever their game was.
        shared = {} if is_battle else {"share_policy": bool(run.get("self_play"))}
        table["run"] = _OLD_RUN | shared | run
    teams = table.get("team")
    for algo in (table.get("algo"), *(teams.values() if isinstance(teams, dict) else ())):
        _upgrade_algo(algo, version)
    return table


def had_other_rules(version: int, env: Table) -> bool:
    """Whether a run's scores were made under other rules than its environment has today."""
    return version < 12 and _is_battle(env)


def _is_battle(env: Any) -> bool:
    """Only a simulated battle's resolved settings have this key."""
    return isinstance(env, dict) and "scripted_allies" in env


def files_before_7(code: Path) -> dict[str, list[str]]:
    """Returns the digests of the copies in `code`, since such a run's config has none."""
    copies = []
    for copy in code.glob("*.py"):
        stem, _, steps = copy.stem.partition("-from-step-")
        copies.append((len(steps), steps, f"{stem}.py", digest(copy.read_bytes())))
    files: dict[str, list[str]] = {}
    for *_, name, each in sorted(copies):
        files.setdefault(name, []).append(each)
    return files


def is_where_an_older_release_left_it(version: int, started_in: str, place: str) -> bool:
    """Before format 7, training left no mark of an environment's code.

    Such a run shows that it was made here by its absolute paths, which a stranger would have to
    guess: its file is still at the stored one, or the command is given where it was started.
    """
    if version >= 7 or not Path(started_in).is_absolute():
        return False
    if not place.endswith(".py"):
        return started_in == str(Path.cwd())
    return place == str(Path(place).resolve())


def may_lack_checkpoints(version: int) -> bool:
    """Whether a run of this format could be killed after it was evaluated, and before it saved."""
    return version < 3


def upgrade_header(contents: Contents) -> Table:
    """Returns a policy's header in today's format."""
    header = contents.header
    if contents.format < 2:
        header = {"teams": _teams_from_1(header["lineup"]), "steps": header["steps"]}

    def upgrade(teams: Table) -> None:
        for player in teams["players"]:
            _upgrade_algo(player["settings"], contents.format)
            if player["source"]:
                upgrade(player["source"])

    if contents.format < FORMAT:
        upgrade(header["teams"])
    return header


def _upgrade_algo(algo: Any, version: int) -> None:
    """Adds later settings to a built-in algorithm's complete table, whose keys tell its family."""
    if not (isinstance(algo, dict) and {"see_number", "max_grad_norm", "ensemble"} <= algo.keys()):
        return
    is_ppo, is_ddpg = "clip" in algo, "twin_critics" in algo
    added: list[tuple[int, bool, Table]] = [  # the format that added them, for whom, and as what
        (11, is_ppo or is_ddpg, {"actor_warmup": 0}),
        (11, not is_ppo, {"conservative": 0.0, "conservative_fraction": 0.0}),
        (10, True, {"layer_norm": False, "nearest": 0}),
        (10, True, {"graph_residual": algo.get("graph_layers") == 1}),  # no use in one round
        (10, "shared_critic" in algo, {"critic_neighbours": 0}),
        (10, is_ddpg, {"dueling_critic": False}),
        (2, True, {"encoder": "flat"}),
        (10, not is_ppo, {"normalise_rewards": False}),
        (10, not is_ppo, {"gamma_start": 1.0, "gamma_start_share": 0.0}),
        (10, "logit_penalty" in algo, {"straight_through": True, "n_step": 1, "epsilon": 0.0}),
        (10, "replay_size" in algo, {"priority_exponent": 0.0, "priority_correction": 0.4}),
        (10, "double_q" in algo, {"action_gap": 0.0}),
        (10, "epsilon_end" not in algo, {"critic_sees_number": False}),
    ]
    for since, applies, values in added:
        if applies and version < since:
            algo |= {key: x for key, x in values.items() if key not in algo}


def upgrade_policy(contents: Contents, skeleton: Tree) -> Tensors:
    """Returns a policy's arrays in today's format. `skeleton` is the tree that they are to fill."""
    return _renamed_from_1(contents.tensors, skeleton) if contents.format < 2 else contents.tensors


def upgrade_checkpoint(
    contents: Contents, skeleton: Tree, teams: Teams, env: Env | None
) -> Contents:
    tensors, header = contents.tensors, dict(contents.header)
    if contents.format < 2:
        tensors = _zeros(skeleton, _EMPTY_IN_1) | _renamed_from_1(tensors, skeleton)
        for name in by_name(skeleton):
            if name.endswith("/largest_reward"):
                tensors.setdefault(name, np.ones((), np.float32))  # its values' scale so far
            elif ring := re.fullmatch(r"(learners/(\d+)/(\d+/)?replay/)decisions/made", name):
                tensors |= _decisions_from_1(tensors, ring[1], teams.learners[int(ring[2])])
    if contents.format < 4 and isinstance(env, BattleEnv) and f"{_UNITS}side" in tensors:
        tensors = _units_from_3(tensors, env)
    if contents.format < 5:
        tensors = _state_from_4(tensors, header.pop("first", []), skeleton, len(teams.players))
    if contents.format < 8:
        tensors = _zeros(skeleton, _EMPTY_IN_7) | tensors
    if contents.format < 9:
        tensors = _zeros(skeleton, _EMPTY_IN_8) | tensors
    if contents.format < 12 and isinstance(env, BattleEnv | Duel):  # no rule reads this now
        tensors = {k: x for k, x in tensors.items() if not k.endswith("/units/since_attack")}
    return Contents(tensors, header, FORMAT)


def _zeros(skeleton: Tree, pattern: str) -> Tensors:
    """Returns zeros for each of the skeleton's arrays whose path matches the pattern."""
    shapes = by_name(skeleton).items()
    return {name: np.zeros(x.shape, x.dtype) for name, x in shapes if re.search(pattern, name)}


def _state_from_4(tensors: Tensors, first: list, skeleton: Tree, teams: int) -> Tensors:
    """The league followed the learners, and the header had the first episodes' returns."""
    tensors = {re.sub(f"^learners/{teams}/", "league/", name): x for name, x in tensors.items()}
    tensors = _zeros(skeleton, _EMPTY_IN_4) | tensors
    if "health/rewarded" in tensors:  # it isn't known, and False would bring a warning
        tensors["health/rewarded"] = np.array(True)
    for copy, returns in enumerate(first):  # each copy's last episode was still under way
        tensors["first_episodes/counts"][copy] = count = len(returns) - 1
        tensors["first_episodes/returns"][copy, :count] = np.reshape(
            returns[:-1], (count, len(returns[0]))
        )
    return tensors


def _teams_from_1(lineup: dict[str, Any]) -> dict[str, Any]:
    players = [
        each | {"source": each["source"] and _teams_from_1(each["source"])}
        for each in lineup["members"]
    ]
    return {"spec": lineup["spec"], "players": players}


def _renamed_from_1(tensors: Tensors, skeleton: Tree) -> Tensors:
    def renamed(name: str) -> str:
        for old, new in _RENAMED_IN_2.items():
            name = re.sub(old, new, name)
        return name

    # A user's own learner may have fields of the same names, and those haven't changed.
    wanted = by_name(skeleton)
    tensors = {name if name in wanted else renamed(name): x for name, x in tensors.items()}
    return tensors | _floors_from_1(tensors)


def _floors_from_1(tensors: Tensors) -> Tensors:
    """Format 1 added 1e-8 to every variance, so its networks never learnt from tiny features."""
    floored = {}
    for name, variance in tensors.items():
        if re.search(r"preprocessor/stats/.*/variance$", name):
            size = 1e4 * (np.square(tensors[name.removesuffix("variance") + "mean"]) + variance)
            floored[name] = np.where(size > 0, variance + 1e-8 * (1 - size.clip(max=1)), variance)
    return floored


def _decisions_from_1(tensors: Tensors, ring: str, learner: Learner) -> Tensors:
    """Format 1 kept only frames, and learnt from the single steps between them."""
    team, agents = learner.team, len(learner.team.spec.agents)
    flags, numbers = tensors[f"{ring}tables/bool"], tensors[f"{ring}tables/float32"]
    # Its tables end with these flags, and with the rewards and then the continuous actions.
    present, _, fresh = np.split(flags[..., -3 * agents :], 3, -1)
    end = numbers.shape[-1] - sum(g.size * g.action.continuous for g in team.spec.groups)
    columns = ~fresh, present, numbers[..., end - agents : end]
    made, bootstraps, reward = (team.take(np.roll(x, -1, 1)) for x in columns)
    if learner.pools_rewards:
        made, bootstraps = made.max(-1, keepdims=True), bootstraps.max(-1, keepdims=True)
        reward = reward.mean(-1, keepdims=True)
    rows = made.shape[1]
    written = tensors[f"{ring}written"] * (rows // len(tensors[f"{ring}counts"]))
    made[:, (written - 1) % rows] = False  # the frame after the newest isn't in the ring
    made[:, written:] = False
    found: Tensors = {
        "made": made,
        "reward": np.where(made, reward, 0),
        "discount": np.float32(learner.settings.gamma) * (made & bootstraps),
        "span": made.astype(np.int32),
    }
    return {f"{ring}decisions/{name}": x for name, x in found.items()}


def _units_from_3(tensors: Tensors, env: BattleEnv) -> Tensors:
    """The battles under way go on by today's rules. Until format 4, units had fixed numbers."""
    battle = env.battle
    assert isinstance(battle, Map)
    allies, enemies = (
        [squad.unit for squad in side for _ in range(squad.count)]
        for side in (battle.allies, battle.enemies)
    )
    if any(battle is built_in for built_in in MAPS.values()):
        enemies.sort()  # as their squads were listed then
    kinds = np.array([env.field.names.index(name) for name in sorted(allies) + enemies], np.int32)
    target, marching = tensors[f"{_UNITS}target"], tensors[f"{_UNITS}marching"]
    obeys = (np.arange(len(kinds)) < len(allies)) & (not env.settings.scripted_allies)
    added = {
        "kind": np.zeros_like(target) + kinds,
        "ordered": obeys & ((target != NOBODY) | marching),
        "looks_at": np.zeros_like(target),
    }
    kept = {name: x for name, x in tensors.items() if name != f"{_UNITS}side"}
    return kept | {_UNITS + name: x for name, x in added.items()}
