"""A turn-based game as an environment in which one agent acts at each step, and the rest wait."""

from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper

from covey.errors import InputError
from covey.hosts.adapters.base import ByAgent


class TurnTaking(BaseParallelWrapper):
    render_mode = None  # the game's own is hidden, so the inspection always tries rendering

    def __init__(self, game: AECEnv) -> None:
        super().__init__(game)
        self.game, self.metadata = game, getattr(game, "metadata", {})

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self.game.reset(seed=seed)
        observations, _, _, infos = self._next_turn()
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self.game.step(actions[self.game.agent_selection])
        rewards = dict(self.game.rewards)
        observations, terminated, truncated, infos = self._next_turn()
        return observations, rewards, terminated, truncated, infos

    def _next_turn(self) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent]:
        """Give ended agents the empty turn that PettingZoo asks for, until one has a real turn."""
        game = self.game
        terminated, truncated = dict(game.terminations), dict(game.truncations)
        infos, observations = dict(game.infos), {}
        for agent in game.agents:
            if truncated[agent] and not terminated[agent]:
                observations[agent] = game.observe(agent)
        if all(map(self._has_ended, game.agents)):
            return observations, terminated, truncated, infos
        while self._has_ended(agent := game.agent_selection):
            game.step(None)
            if agent in game.agents and self._has_ended(agent):
                raise InputError(
                    f"{agent} has ended, but step(None) didn't remove it from env.agents. "
                    "Begin step() by calling self._was_dead_step(action) for an ended agent."
                )
        observations[agent], infos[agent] = game.observe(agent), game.infos[agent]
        return observations, terminated, truncated, infos

    def _has_ended(self, agent: Any) -> bool:
        return self.game.terminations[agent] or self.game.truncations[agent]
