"""A turn-based game as an environment in which one agent acts at each step, and the rest wait."""

from typing import Any

from covey.errors import InputError
from covey.hosts.adapters.base import Adapter, ByAgent


class TurnTaking(Adapter):
    """Plays an `AECEnv`. An agent earns what `last()` would show it in PettingZoo's own loop."""

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        self.game = game
        # Whether the game has been seen to add to `_cumulative_rewards`, and to clear them.
        self._accumulates = self._clears = False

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
        self._reported: ByAgent = {}  # the part of each cumulative reward that was passed on
        observations, _, _, _, infos = self._next_turn()
        self._reported = {}
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        game = self.game
        mover = game.agent_selection
        shown = self._cumulative().get(mover, 0)  # what `last()` shows the mover
        self._reported[mover] = 0
        game.step(actions[mover])
        if shown and not self._clears:
            if self._cumulative().get(mover) == shown + game.rewards.get(mover, 0):
                raise InputError(
                    "Once last() has shown a player its reward, it shows it again at every turn. "
                    "Begin step() with self._cumulative_rewards[agent] = 0, as PettingZoo asks."
                )
            self._clears = True
        self._accumulates = self._accumulates or any(self._cumulative().values())
        if not self._accumulates and any(game.rewards.values()):
            raise InputError(
                "The game has rewards in env.rewards that last() never shows. End step() by "
                "calling self._accumulate_rewards(), as PettingZoo asks."
            )
        return self._next_turn()

    def _cumulative(self) -> ByAgent:
        return getattr(self.game, "_cumulative_rewards", {})

    def _next_turn(self) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Give ended agents the empty turn that PettingZoo asks for, until one has a real turn."""
        game, cumulative = self.game, dict(self._cumulative())
        terminated, truncated = dict(game.terminations), dict(game.truncations)
        infos, observations = dict(game.infos), {}
        for agent in game.agents:
            if truncated[agent] and not terminated[agent]:
                observations[agent] = game.observe(agent)
        if not all(map(self._has_ended, game.agents)):
            while self._has_ended(agent := game.agent_selection):
                game.step(None)
                cumulative |= self._cumulative()
                if agent in game.agents and self._has_ended(agent):
                    raise InputError(
                        f"{agent} has ended, but step(None) didn't remove it from env.agents. "
                        "Begin step() by calling self._was_dead_step(action) for an ended agent."
                    )
            observations[agent], infos[agent] = game.observe(agent), game.infos[agent]
        rewards = {agent: x - self._reported.get(agent, 0) for agent, x in cumulative.items()}
        self._reported, self.agents = dict(self._cumulative()), list(game.agents)
        return observations, rewards, terminated, truncated, infos

    def _has_ended(self, agent: Any) -> bool:
        return self.game.terminations[agent] or self.game.truncations[agent]
