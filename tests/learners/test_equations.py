import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support import bools, floats, team_of

from covey.learners import losses, targets
from covey.learners.actor import ActionInputs
from covey.learners.ddpg.learner import DDPG
from covey.learners.off_policy import episode_length
from covey.learners.optimise import Optimiser, linear_schedule
from covey.learners.q.policy import action_values
from covey.learners.settings import LearnerSettings
from covey.nn.running_stats import RunningStats
from covey.types import ActionSpec

NAN = np.nan


@pytest.mark.parametrize(
    ("decay", "expected"), [(0.0, [6, 12, 18]), (0.5, [6.375, 11.5, 18]), (1.0, [6.5, 11, 18])]
)
def test_lambda_returns_by_hand(decay, expected):
    halves, always = floats(0.5, 0.5, 0.5), bools(1, 1, 1)
    returns = targets.lambda_returns(
        floats(1, 2, 3), halves, floats(10, 20, 30), jnp.ones(3, int), always, decay
    )
    assert returns.tolist() == expected


def test_returns_bootstrap_on_truncation_stop_on_termination_and_skip_the_row_between():
    # Truncated into a value of 10; the unused row; then a win bonus on a terminal step.
    reward, next_value = floats(1, NAN, 0, 200, NAN), floats(10, NAN, 5, NAN, NAN)
    discount, valid = floats(0.5, 0.5, 0.5, 0, 0.5), bools(1, 0, 1, 1, 0)
    returns = targets.lambda_returns(reward, discount, next_value, jnp.ones(5, int), valid, 1.0)
    assert returns.tolist() == [6, 0, 100, 200, 0]


def test_returns_reach_over_the_rows_in_which_an_agent_waits():
    reward, next_value = floats(1, NAN, NAN, 4), floats(10, NAN, NAN, 8)
    discount, span = floats(0.25, 0, 0, 0.5), jnp.array([3, 0, 0, 1])
    returns = targets.lambda_returns(reward, discount, next_value, span, bools(1, 0, 0, 1), 0.5)
    assert returns.tolist() == [1 + 0.25 * (0.5 * 8 + 0.5 * 10), 0, 0, 8]


def test_twin_critics_bootstrap_from_the_lower_by_hand():
    twins = [floats(4, 10, NAN), floats(6, 2, NAN)]
    found = targets.td_target(floats(1, 1, 1), floats(0.5, 0.5, 0), targets.clipped_double_q(twins))
    assert found.tolist() == [3, 2, 1]


def test_target_smoothing_clips_the_noise_and_then_the_action():
    found = targets.smoothed_target_action(floats(0, 0, 0.9), floats(-1, 9, 1), 0.2)
    np.testing.assert_allclose(found, [-0.2, 0.5, 1])


def test_the_surrogate_stops_rewarding_a_ratio_beyond_the_clip():
    objective = losses.clipped_surrogate(floats(1.5, 0.5, 1.5, 0.5), floats(2, 2, -2, -2), 0.2)
    np.testing.assert_allclose(objective, [2.4, 1, -3, -1.6])


def test_masked_mean_huber_and_standardising_by_hand():
    assert losses.masked_mean(floats(1, NAN, 3), bools(1, 0, 1)) == 2
    assert losses.masked_mean(floats(NAN), bools(0)) == 0
    assert losses.weighted_mean(floats(1, NAN, 5), floats(1, 0, 3)) == 4
    assert losses.huber_loss(floats(0.5, -3)).tolist() == [0.25, 5]
    scores = losses.standardised(
        floats([1, 10], [3, NAN], [NAN, 30]), bools([1, 1], [1, 0], [0, 1])
    )
    np.testing.assert_allclose(scores, [[-1, -1], [1, 0], [0, 1]], atol=1e-6)


def test_a_dueling_head_adds_the_value_to_centred_advantages():
    assert action_values(ActionSpec((3,)), floats(1, 2, 6, 10)).tolist() == [8, 9, 13]


def test_schedules_stay_at_their_floor():
    assert [linear_schedule(1, 0.25, jnp.float32(p)) for p in (0, 0.5, 1, 3)] == [
        1,
        0.625,
        0.25,
        0.25,
    ]


@pytest.mark.parametrize(
    ("rule", "expected"),
    # Adam's first step is the gradient's sign, and RMSprop's is ten times that.
    [("adamw", [0.94, -1.89]), ("adam", [0.99, -1.99]), ("rmsprop", [0.9, -1.9])],
)
def test_a_first_step_with_weight_decay_by_hand(rule, expected):
    optimiser = Optimiser(LearnerSettings(weight_decay=5, final_rate_fraction=0.1), 0.1, rule)
    weights = floats(1, -2)
    stepped, _ = optimiser.step(weights, floats(3, -4), optimiser.init(weights), jnp.float32(1))
    np.testing.assert_allclose(stepped, expected, atol=1e-4)


@pytest.mark.parametrize(("momentum", "second_step"), [(0, 0.1), (0.9, 0.1 / 19)])
def test_momentum_delays_a_turn_by_hand(momentum, second_step):
    # After gradients of 1 and -1, the corrected mean is (0.09 - 0.1) / 0.19, or -1 with none.
    settings, start = LearnerSettings(), jnp.float32(0)
    optimiser, weights = Optimiser(settings, 0.1, momentum=momentum), floats(0)
    weights, state = optimiser.step(weights, floats(1), optimiser.init(weights), start)
    weights, _ = optimiser.step(weights, floats(-1), state, start)
    np.testing.assert_allclose(weights, [second_step - 0.1], atol=1e-5)


def test_gradients_are_clipped_by_their_norm():
    optimiser, weights = Optimiser(LearnerSettings(max_grad_norm=1), 0.1), floats(0, 0)
    _, state = optimiser.step(weights, floats(30, 40), optimiser.init(weights), jnp.float32(0))
    np.testing.assert_allclose(state.mu, [0.06, 0.08], rtol=1e-5)


def test_the_mean_length_of_episodes_counts_those_under_way_as_halves():
    ended = np.arange(100)[:, None] % 25 == 24
    endings = RunningStats.start(1).updated(ended, np.ones_like(ended))
    assert episode_length(endings, copies=2) == pytest.approx(100 / 5)


def test_ddpg_explores_every_legal_choice_however_sure_its_actor_is():
    team = team_of(["a"], action=spaces.Discrete(3))
    policy = DDPG(DDPG.Settings(epsilon=0.2, warmup=0), team).new_policy(jax.random.key(0))
    spec, draws = team.groups[0].action, 4000
    outputs, mask = np.tile(floats(50, 0, 0), (draws, 1)), np.tile(bools(1, 1, 0), (draws, 1))
    noise = np.random.default_rng(0).random((draws, 3), "f")
    action = policy.choose(ActionInputs(spec, outputs, mask, noise, noise[:, :0]), True)[0]
    np.testing.assert_allclose(np.bincount(action.discrete[:, 0]) / draws, [0.9, 0.1], atol=0.02)
    np.testing.assert_allclose(
        policy.exploring_probabilities(spec, outputs, mask)[0], [0.9, 0.1, 0]
    )
