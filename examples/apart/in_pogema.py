"""pogema's path finding. Settings are GridConfig's, such as env.num_agents and env.size.

covey train mappo pettingzoo:examples/apart/in_pogema.py --set run.python=.venv-pogema/bin/python
"""

from pogema import GridConfig, pogema_v0


def env(num_agents=4, **settings):
    return pogema_v0(GridConfig(num_agents=num_agents, integration="PettingZoo", **settings))
