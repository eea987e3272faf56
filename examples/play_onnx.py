"""Plays mpe2's simple_spread with an exported policy. It needs neither covey nor JAX.

covey export runs/mappo-simple_spread --out team.onnx
python examples/play_onnx.py team.onnx
"""

import json
import sys

import numpy as np
import onnxruntime
from mpe2 import simple_spread_v4

model = onnxruntime.InferenceSession(sys.argv[1])
team = json.loads(model.get_modelmeta().custom_metadata_map["agents"])
env = simple_spread_v4.parallel_env(N=len(team))
observations, _ = env.reset(seed=0)
(size,) = next(port.shape for port in model.get_inputs() if port.name == "memory")
memory, total = np.zeros(size, np.float32), 0.0
while env.agents:
    agents = list(env.agents)
    inputs = {f"{agent}.observation": observations[agent] for agent in agents}
    wanted = ["next_memory", *(f"{agent}.action" for agent in agents)]
    memory, *actions = model.run(wanted, inputs | {"memory": memory})
    observations, rewards, *_ = env.step(dict(zip(agents, map(int, actions), strict=True)))
    total += rewards["agent_0"]
print(f"The return of agent_0: {total:.2f}")
