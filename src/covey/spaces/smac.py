"""The spaces of a battle, which the simulator and the real game must agree on."""

import numpy as np

from covey.spaces import kinds

NO_OP = 0  # the only action of the dead, and illegal for the living
ByAgent = dict[str, kinds.Space]


def smac_spaces(
    agents: int, observation_size: int, actions: int, role: str = "agent"
) -> tuple[ByAgent, ByAgent]:
    names = [f"{role}_{i}" for i in range(agents)]
    return (
        {name: kinds.box(-np.inf, np.inf, (observation_size,)) for name in names},
        {name: kinds.Discrete(actions) for name in names},
    )
