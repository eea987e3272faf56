"""Two rules for the corridor: one without memory, and one with.

covey eval examples/corridor_rules.py:homeward --env pettingzoo:examples/corridor_env.py:make_env
"""

LEFT, STAY, RIGHT = range(3)
HOME = {"walker_0": LEFT, "walker_1": RIGHT}


def homeward(observations, infos):
    """Walk towards home, and stay once the wall bars the way."""
    return {a: HOME[a] if infos[a]["action_mask"][HOME[a]] else STAY for a in observations}


class Dawdler:
    """Rests at every other step."""

    def reset(self):
        self.steps = 0

    def act(self, observations, infos):
        self.steps += 1
        return (
            homeward(observations, infos) if self.steps % 2 else dict.fromkeys(observations, STAY)
        )
