"""Checks that keep a run from wasting the user's time, or from saving a ruined state."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.errors import RunError
from covey.learners.bc import BC
from covey.learners.exploring import WRONG_CHANCES
from covey.learners.teams import Teams
from covey.system.compiler import across_seeds, branch
from covey.system.trees import by_name
from covey.types import EnvSpec, Rollout, Team, TimeStep, Tree

WATCHED_ROLLOUTS, FEWEST_REWARDS, CONFLICTING_CORRELATION = 30, 20, -0.4
UNPAID_STEPS = 20_000
CULPRITS = "observation", "reward", "state"


class NotFinite(RunError):
    """A NaN or an infinity was found, so the state isn't worth saving."""

    def __init__(self, what: str, steps: int, cure: str = "Try lower learning rates.") -> None:
        super().__init__(f"{what} became NaN or infinite by step {steps:,}. {cure}")


class Health(NamedTuple):
    """Counters that each iteration keeps, so that Python need never look at a rollout."""

    rewarded: Array  # whether any reward wasn't 0
    early_rewards: Array  # the steps of the first rollouts that had one
    covariance: Array  # [agents, agents]: of those rollouts' rewards; empty without a mixer
    broken: Array  # whether a metric has become NaN or infinite
    culprits: Array  # bool [CULPRITS, agents]: what was so in the rollout where one first did

    @classmethod
    def start(cls, teams: Teams) -> Self:
        agents, no = len(teams.spec.agents), jnp.bool(False)
        size = agents if any(each.pools_rewards for each in teams.learners) else 0
        culprits = jnp.zeros((len(CULPRITS), agents), bool)
        return cls(no, jnp.int32(0), jnp.zeros((size, size)), no, culprits)

    def updated(self, rollout: Rollout, spec: EnvSpec, iteration: Array, broken: Array) -> Self:
        step, stepped = rollout.frames.step, rollout.stepped[..., None]
        rewards = jnp.stack([x[1:] for x in (step.reward, step.shaping) if x is not None])
        health = self._replace(rewarded=self.rewarded | (stepped & (rewards != 0)).any())
        if self.covariance.size:
            counted = stepped & (iteration < WATCHED_ROLLOUTS)
            reward = jnp.where(counted, rollout.reward, 0)
            centred = jnp.where(counted, reward - reward.sum((0, 1)) / counted.sum().clip(1), 0)
            health = health._replace(
                early_rewards=self.early_rewards + reward.any(-1).sum(),
                covariance=self.covariance + jnp.einsum("tci,tcj->ij", centred, centred),
            )
        is_first = broken & ~self.broken
        culprits = branch(
            across_seeds(is_first), lambda: _not_finite(step, spec), lambda: self.culprits
        )
        return health._replace(
            broken=self.broken | broken, culprits=jnp.where(is_first, culprits, self.culprits)
        )

    def failure(self, metric: str, spec: EnvSpec, steps: int) -> NotFinite:
        """Returns the error for a metric that isn't finite. It blames the environment if it can."""
        for what, agent in np.argwhere(self.culprits):
            culprit = f"The environment's {CULPRITS[what]} for {spec.agents[agent]}"
            return NotFinite(culprit, steps, "`covey check` may find out why.")
        if metric.endswith(f"/{WRONG_CHANCES}"):
            cure = (
                "It must return probabilities, and none may be negative. Take a softmax of logits."
            )
            return NotFinite("The logarithm of a chance from your `explore`", steps, cure)
        return NotFinite(metric, steps)

    def warnings(self, teams: Teams, steps: int, total: int) -> Iterator[tuple[str, str]]:
        """Yields each warning after a name for it, so that it can be given only once."""
        needs_rewards = not all(isinstance(each, BC) for each in teams.learning)
        if needs_rewards and not self.rewarded and steps >= min(total, UNPAID_STEPS):
            text = (
                f"No agent has had any reward in {steps:,} steps, so there is nothing to learn "
                "from yet. If rewards are rare, train for longer, or reward some steps on the way."
            )
            yield "unpaid", text
        for team in (each.team for each in teams.learners if each.pools_rewards):
            conflict = describe_conflict(team, np.asarray(self.covariance), int(self.early_rewards))
            if conflict:
                yield f"conflict/{team.name}", conflict


def check_state(tree: Tree, steps: int) -> None:
    for name, leaf in by_name(tree).items():
        floats = jax.dtypes.issubdtype(leaf.dtype, np.floating)
        # A replay may keep garbage for absent agents. It goes by name, to cover users' own too.
        if floats and "/replay/" not in name and not np.isfinite(leaf).all():
            raise NotFinite(name.partition("/")[2], steps)


def describe_conflict(team: Team, covariance: np.ndarray, rewarded_steps: int) -> str | None:
    """Names two of the team who gain at each other's cost, if any do."""
    covariance = covariance[np.ix_(team.columns, team.columns)]
    deviation = np.sqrt(covariance.diagonal()) + 1e-6
    correlation = covariance / np.outer(deviation, deviation)
    a, b = np.unravel_index(correlation.argmin(), correlation.shape)
    if rewarded_steps < FEWEST_REWARDS or not correlation[a, b] < CONFLICTING_CORRELATION:
        return None
    return (
        f"The rewards of {team.agents[a]} and {team.agents[b]} pull against each other "
        f"(correlation {correlation[a, b]:.2f}), and a mixer learns only their mean. "
        "Split the team with --team, or use iql, mappo or maddpg."
    )


def _not_finite(step: TimeStep, spec: EnvSpec) -> Array:
    def any_in(tree: Tree) -> Array:
        found = [~jnp.isfinite(x).all(tuple(range(3, x.ndim))) for x in jax.tree.leaves(tree)]
        return jnp.stack(found).any(0)

    seen = [any_in((step.features[g.name], (step.images or {}).get(g.name))) for g in spec.groups]
    state = ~jnp.isfinite(step.state).all(-1, keepdims=True)
    observations = jnp.concatenate(seen, -1)
    faults = observations & step.present, ~jnp.isfinite(step.reward), state & step.present
    return jnp.stack(faults).any((1, 2))
