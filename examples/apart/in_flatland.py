"""Flatland's trains. Settings are env_generator's, such as env.n_agents.

covey train mappo pettingzoo:examples/apart/in_flatland.py \
    --set run.python=.venv-flatland/bin/python
"""

from flatland.env_generation.env_generator import env_generator
from flatland.envs.predictions import ShortestPathPredictorForRailEnv
from flatland.ml.observations import flatten_tree_observation_for_rail_env as trees
from flatland.ml.pettingzoo.wrappers import PettingzooFlatland


def env(**settings):
    paths = ShortestPathPredictorForRailEnv(max_depth=20)
    sight = trees.FlattenedNormalizedTreeObsForRailEnv(max_depth=2, predictor=paths)
    rails, _, _ = env_generator(obs_builder_object=sight, **settings)
    return PettingzooFlatland(rails).parallel_env()
