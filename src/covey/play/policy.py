"""A trained policy that plays through PettingZoo's dictionaries."""

import warnings
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from typing import Any

import jax
import numpy as np

from covey.errors import InputError
from covey.hosts.rules import RulePlay
from covey.learners.policy import assess_together
from covey.learners.teams import StoredPolicy
from covey.play.stepper import Memory, noise_size, respond, ruled_agents, rules_of
from covey.spaces.agents import AgentCodec, finite_observations
from covey.spaces.masks import find_mask
from covey.system.compiler import single_precision
from covey.types import TimeStep

ByAgent = Mapping[Any, Any]
_respond = jax.jit(respond, static_argnames=("explore", "spec"))
_assess = jax.jit(assess_together, static_argnames="explore")


class Policy:
    """The policies of all of a run's agents, for one episode at a time. `covey.load` makes one."""

    @single_precision()
    def __init__(self, stored: StoredPolicy, check_rules: Callable[[], None] | None = None) -> None:
        """`check_rules` raises if their code may not run."""
        self._policies, self._spec = jax.device_put(stored.policies), stored.teams.spec
        self._codec = AgentCodec(self._spec)
        self._placed = {
            agent for each in stored.policies if each.needs_positions for agent in each.team.agents
        }
        self._random, self._check_rules = np.random.default_rng(), check_rules
        self._rules = RulePlay(rules_of(self._policies), self._codec)
        self._ruled = set(ruled_agents(self._policies))
        self._blank = Memory.blank(self._policies, self._spec, 1)
        self.reset()

    @property
    def agents(self) -> tuple[str, ...]:
        """The agents that it can act for."""
        return self._spec.agents

    def reset(self, seed: int | None = None) -> None:
        """Clear the memory, as before each episode. A seed makes `sample=True` repeatable."""
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._memory = self._blank
        self._rules.reset()

    @single_precision()
    def act(
        self,
        observations: ByAgent,
        infos: ByAgent | None = None,
        *,
        sample: bool = False,
        agents: Collection[Any] | None = None,
    ) -> dict[Any, Any]:
        """An action for each agent that acts now: the likeliest, or one drawn if `sample`.

        `agents` is who is in the episode, as `env.agents` says. Those of them that have an
        observation act, and the others wait and keep their memory. By default it is all who were
        given an observation, or in a turn-based game everyone.

        `infos[agent]` may hold an `action_mask`, and must hold a `position` for a graph network
        that was trained with them.
        """
        step, acting = self._read(observations, infos, agents)
        if self._check_rules and self._ruled.intersection(map(str, acting)):
            self._check_rules()
            self._check_rules = None
        ruled, noise = (
            self._rules.choose(observations, infos or {}, acting),
            self._noise(self._random),
        )
        step = step._replace(
            ruled=jax.tree.map(np.array, self._rules.latest) if self._ruled else None
        )
        self._memory, actions = _respond(
            self._policies, self._memory, step, noise, bool(sample), self._spec
        )
        return self._codec.read_actions(jax.tree.map(np.asarray, actions), 0, acting) | ruled

    @single_precision()
    def probabilities(
        self,
        observations: ByAgent,
        infos: ByAgent | None = None,
        *,
        agents: Collection[Any] | None = None,
    ) -> dict[Any, np.ndarray]:
        """By agent, the chance that `act(..., sample=True)` would take each discrete action.

        An action with several discrete parts has them one after another, as its mask does. Agents
        without any, and those that a rule plays, are left out.
        The memory is left as it was.
        """
        if not any(group.action.heads for group in self._spec.groups):
            raise InputError("This policy's actions are all continuous, so none has a probability.")
        step, acting = self._read(observations, infos, agents)
        found = self._assessed(step, acting, "sampled", np.multiply)
        for agent in acting:
            is_discrete = self._codec.place(agent).group.action.heads
            if is_discrete and agent not in found and str(agent) not in self._ruled:
                raise InputError(f"The policy of {agent} doesn't tell its probabilities.")
        return found

    @single_precision()
    def values(
        self,
        observations: ByAgent,
        infos: ByAgent | None = None,
        *,
        agents: Collection[Any] | None = None,
    ) -> dict[Any, np.ndarray]:
        """By agent, a Q-learner's value of each action. An illegal action's is minus infinity.

        They are laid out as `probabilities` are, and `act` takes the highest. In a team with a
        mixer they are each agent's own, before mixing. The memory is left as it was.
        """
        step, acting = self._read(observations, infos, agents)
        found = self._assessed(step, acting, "values", np.add)
        if acting and not found:
            raise InputError("Only a Q-learner has action values, and none plays these agents.")
        return found

    def _assessed(
        self, step: TimeStep, acting: list[Any], field: str, combine: np.ufunc
    ) -> dict[Any, np.ndarray]:
        """One field of the `Assessment`, for those of the agents whose policies know it."""
        frame, noise = self._memory.frame(step), self._noise(deepcopy(self._random))
        found = jax.device_get(_assess(self._policies, self._memory.carries, frame, noise, True))
        by_agent = {}
        for agent in acting:
            group, row, _ = self._codec.place(agent)
            own = getattr(found[group.name], field)[0, row]
            if own.size and not np.isnan(own).all() and str(agent) not in self._ruled:
                legal = step.masks[group.name][0, row] | (field != "values")
                own = np.where(legal, own, -np.inf)
                by_agent[agent] = self._codec.action_codec(agent).choices_in_space(own, combine)
        return by_agent

    def _noise(self, random: np.random.Generator) -> np.ndarray:
        return random.random((1, noise_size(self._policies)), np.float32)

    def _read(
        self, observations: ByAgent, infos: ByAgent | None, agents: Collection[Any] | None
    ) -> tuple[TimeStep, list[Any]]:
        """The time step, and who acts in it."""
        if not isinstance(observations, Mapping):
            raise InputError("observations must be a dict by agent, as env.reset()[0] is.")
        if agents is None:
            agents = [*observations, *(self.agents if self._spec.turn_based else ())]
        alive, codec, step = set(map(str, agents)), self._codec, self._codec.blank_step(1)
        acting = {a: (infos or {}).get(a) or {} for a in observations if str(a) in alive}
        for agent, info in acting.items():
            if str(agent) in self._placed and "position" not in info:
                raise InputError(
                    f"This policy's graph network needs the position of {agent}. "
                    "Pass infos, with infos[agent]['position'] for every agent."
                )
            codec.write_observation(step, 0, agent, observations[agent], info)
        codec.write_attendance(step, 0, acting, alive.difference(map(str, acting)))
        if not (finite := finite_observations(step, self._spec)).all():
            raise InputError(
                f"The observation of {self.agents[finite.argmin()]} holds NaN or infinity."
            )
        masks = [find_mask(observations[agent], info) for agent, info in acting.items()]
        if self._spec.masked and masks and all(mask is None for mask in masks):
            warnings.warn(
                "This policy was trained with action masks and was given none, so it may choose "
                "illegal actions. Pass infos, as in policy.act(observations, infos).",
                stacklevel=3,
            )
        return step, list(acting)
