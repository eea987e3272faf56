"""The settings that are searched. An algorithm has those of them that are its own."""

from collections.abc import Mapping

from covey.config.plan import Plan
from covey.errors import InputError
from covey.learners.algorithms import find_algorithm
from covey.settings.ranges import Range, is_range
from covey.settings.text import Table, flatten

Space = dict[str, Range | tuple]  # by dotted key: a range, or choices in their order

_SPACE: Space = {
    "algo.gamma": (0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.997),
    "algo.learning_rate": Range(low=2e-4, high=1e-2, log=True),
    "algo.actor_rate": Range(low=1e-4, high=5e-3, log=True),
    "algo.critic_rate": Range(low=3e-4, high=1e-2, log=True),
    # On-policy, and PQN
    "algo.epochs": (1, 2, 4, 8),
    "algo.minibatches": (1, 2, 4, 8, 16),
    "algo.gae_lambda": (0.5, 0.7, 0.8, 0.9, 0.95, 1.0),
    "algo.clip": (0.1, 0.2, 0.3),
    "algo.entropy_bonus": Range(low=3e-4, high=0.1, log=True),
    # With replay
    "algo.tau": Range(low=0.003, high=0.1, log=True),
    "algo.update_interval": Range(low=10, high=200, log=True),
    "algo.logit_penalty": Range(low=3e-4, high=0.03, log=True),
    "algo.noise_start": (0.1, 0.2, 0.4, 0.6, 0.8),
    "algo.noise_end": (0.05, 0.1, 0.2, 0.4, 0.6),
    "algo.discrete_entropy": (0.1, 0.2, 0.3, 0.5, 0.7),
    "algo.continuous_entropy": (-2.0, -1.0, -0.5, 0.0),
    "algo.td_lambda": (0.0, 0.3, 0.6, 0.8, 0.9),
    "algo.epsilon_end": (0.02, 0.05, 0.1, 0.2),
    "algo.epsilon_fraction": (0.05, 0.1, 0.2, 0.4),
    "algo.dueling": (False, True),
}


def split_ranges(given: Table) -> tuple[Table, dict[str, Range]]:
    """Returns what a user fixed, and the `algo.*` and `run.*` ranges that they want searched."""
    fixed = {key: x for key, x in given.items() if key not in ("from_run", "files")}
    ranges: dict[str, Range] = {}
    for name in ("algo", "run"):
        if isinstance(table := given.get(name), Mapping):
            keys = [key for key, x in table.items() if isinstance(x, Mapping) and is_range(x)]
            ranges |= {f"{name}.{key}": Range.parse(table[key], f"{name}.{key}.") for key in keys}
            fixed[name] = {key: x for key, x in table.items() if key not in keys}
    return fixed, ranges


def own_ranges(given: Table, plan: Plan) -> dict[str, Range]:
    """Returns the user's ranges. Whole ends mean fractions too, if the setting is a float."""
    usual, ranges = flatten(plan.config.model_dump()), split_ranges(given)[1]
    for key, x in ranges.items():
        if isinstance(usual.get(key), float):
            ranges[key] = x.model_copy(update={"low": float(x.low), "high": float(x.high)})
    return ranges


def search_space(plan: Plan, fixed: Table, own: dict[str, Range]) -> Space:
    """Returns the user's `own` ranges, and the built-in ones that are free and affect this run."""
    actions = [g.action for learner in plan.teams.learning for g in learner.team.groups]
    unused = set(flatten(fixed))
    if not any(action.continuous for action in actions):
        unused |= {"algo.noise_start", "algo.noise_end", "algo.continuous_entropy"}
    if not any(action.heads for action in actions):
        unused.add("algo.discrete_entropy")
    has = plan.config.algo if find_algorithm(plan.config.algorithm).lineage else {}
    space = {k: x for k, x in _SPACE.items() if k.removeprefix("algo.") in has and k not in unused}
    if counts := space.get("algo.minibatches"):  # a minibatch may need whole copies
        assert isinstance(counts, tuple)
        space["algo.minibatches"] = tuple(n for n in counts if n <= plan.run.num_envs)
    if not space and not own:
        raise InputError(
            "Nothing is left to tune. Give a range, as in --set 'algo.gamma={low=0.8,high=0.99}'."
        )
    return space | own
