"""The spaces of a battle, which the simulator and the real game must agree on."""

import numpy as np
from gymnasium import spaces

NO_OP = 0  # the only action of the dead, and illegal for the living
ByAgent = dict[str, spaces.Space]


def smac_spaces(
    agents: int, observation_size: int, actions: int, role: str = "agent"
) -> tuple[ByAgent, ByAgent]:
    names = [f"{role}_{i}" for i in range(agents)]
    return (
        {name: spaces.Box(-np.inf, np.inf, (observation_size,), np.float32) for name in names},
        {name: spaces.Discrete(actions) for name in names},
    )
