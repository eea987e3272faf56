"""The particle scenarios, for the catalogue."""

import inspect

from covey.envs.particle.env import ParticleEnv
from covey.envs.particle.scenarios import SCENARIOS
from covey.envs.task import Family, Task

_TASKS = {
    name: Task((inspect.getdoc(scenario) or "").partition("\n")[0], scenario, ParticleEnv)
    for name, scenario in SCENARIOS.items()
}
PARTICLES = Family(_TASKS.get, list(_TASKS))
