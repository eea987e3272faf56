"""CityLearn's buildings, an agent for each. `env.schema` is a data set's name, or a schema.json.

covey train mappo gymnasium:examples/apart/in_citylearn.py \
    --set run.python=.venv-citylearn/bin/python --set run.num_envs=4
"""

from citylearn.citylearn import CityLearnEnv


def make_env(schema="citylearn_challenge_2022_phase_1", episode_time_steps=168, **settings):
    return CityLearnEnv(
        schema, central_agent=False, episode_time_steps=episode_time_steps, **settings
    )
