"""A turn-based game as an environment in which one agent acts at each step, and the rest wait."""

from typing import Any

from covey.errors import InputError
from covey.hosts.adapters.base import Adapter, ByAgent


class TurnTaking(Adapter):
    """An agent earns what `last()` would show it, as PettingZoo's own loop sums that."""

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        self.game = game
        self._paid = self._forgets = False

    @property
    def possible_agents(self) -> list[Any]:  # type: ignore[override]
        return self.game.possible_agents

    def observation_space(self, agent: Any) -> Any:
        return self.game.observation_space(agent)

    def action_space(self, agent: Any) -> Any:
        return self.game.action_space(agent)

    def state(self) -> Any:
        return self.game.state()

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self.game.reset(seed=seed)
        self._counted: ByAgent = {}  # of what each is owed
        observations, _, _, _, infos = self._next_turn()
        self._counted = {}
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        game = self.game
        mover = game.agent_selection
        shown, self._counted[mover] = self._owed().get(mover, 0), 0  # `last()` has shown it
        game.step(actions[mover])
        if shown:  # a game that has once forgotten what it showed always does
            self._forgets |= bool(self._owed().get(mover) != shown + game.rewards.get(mover, 0))
            if not self._forgets:
                raise InputError(
                    "Once last() has shown a player its reward, it shows it again at every turn. "
                    "Begin step() with self._cumulative_rewards[agent] = 0, as PettingZoo asks."
                )
        self._paid = self._paid or any(self._owed().values())
        if not self._paid and any(game.rewards.values()):
            raise InputError(
                "The game has rewards in env.rewards that last() never shows. End step() by "
                "calling self._accumulate_rewards(), as PettingZoo asks."
            )
        return self._next_turn()

    def _owed(self) -> ByAgent:
        return getattr(self.game, "_cumulative_rewards", {})

    def _next_turn(self) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Give ended agents the empty turn that PettingZoo asks for, until one has a real turn."""
        game, owed = self.game, dict(self._owed())
        terminated, truncated = dict(game.terminations), dict(game.truncations)
        infos, observations = dict(game.infos), {}
        for agent in game.agents:
            if truncated[agent] and not terminated[agent]:
                observations[agent] = game.observe(agent)
        if not all(map(self._has_ended, game.agents)):
            while self._has_ended(agent := game.agent_selection):
                game.step(None)
                owed |= self._owed()
                if agent in game.agents and self._has_ended(agent):
                    raise InputError(
                        f"{agent} has ended, but step(None) didn't remove it from env.agents. "
                        "Begin step() by calling self._was_dead_step(action) for an ended agent."
                    )
            observations[agent], infos[agent] = game.observe(agent), game.infos[agent]
        rewards = {agent: x - self._counted.get(agent, 0) for agent, x in owed.items()}
        self._counted, self.agents = dict(self._owed()), list(game.agents)
        return observations, rewards, terminated, truncated, infos

    def _has_ended(self, agent: Any) -> bool:
        return self.game.terminations[agent] or self.game.truncations[agent]
