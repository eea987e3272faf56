import shlex
import shutil

import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, hosted

from covey.config.plan import plan_run
from covey.config.request import gather
from covey.settings.base import parse_count
from covey.settings.text import read_toml, to_toml

SPREAD = "train mappo simple_spread"
CASES = [
    ("train mapo simple", "Did you mean 'mappo'?"),
    ("train mappo simple_sprad", "Did you mean 'simple_spread'?"),
    ("train mappo petingzoo:x", "Did you mean 'pettingzoo:'?"),
    ("train simple mappo", "comes first: covey train mappo simple"),
    ("train mappo mine.py", "as in pettingzoo:mine.py:FACTORY"),
    ("train qmix mine.toml", "as in battle:mine.toml"),
    (f"{SPREAD} --set algo.lr=0.1", "Did you mean 'algo.learning_rate'?"),
    ("train", "Missing argument"),
    ("train mappo", "Name an environment"),
    (f"{SPREAD} --stepz 5", "--stepz"),
    (f"{SPREAD} --steps lots", "such as 2000000"),
    (f"{SPREAD} --steps 0", "steps = '0'"),
    (f"{SPREAD} --seed -1", "seed = -1"),
    (f"{SPREAD} --set algo.gama=0.9", "Did you mean 'algo.gamma'?"),
    (f"{SPREAD} --set gamma=0.9", "start with: env., algo."),
    (f"{SPREAD} --set algo.gamma", "isn't KEY=VALUE"),
    (f"{SPREAD} --set algo.gamma=1.5", "algo.gamma = 1.5: should be less than or equal to 1"),
    (f"{SPREAD} --set algo.gamma=nan", "algo.gamma"),
    (f"{SPREAD} --set algo.gamma=true", "should be a number"),
    (f"{SPREAD} --set algo.hidden=[]", "algo.hidden"),
    (f"{SPREAD} --set algo.network=gruu", "Did you mean 'gru'?"),
    (f"{SPREAD} --set algo.network=gat --set algo.attention_heads=5", "must divide"),
    (f"{SPREAD} --set algo.network=gru --set algo.minibatches=200", "can't exceed run.num_envs"),
    (f"{SPREAD} --set algo.network=gcn --set algo.position_slice=[2,40]", "observes only 18"),
    (f"{SPREAD} --set env.n=4", "Did you mean 'env.N'?"),
    (f"{SPREAD} --set env.N=0", "env.N = 0"),
    (f"{SPREAD} --set env.curriculum=true", "env.curriculum is an argument of mpe2"),
    (f"{SPREAD} --set run.num_envs=2.5", "whole number"),
    (f"{SPREAD} --set run.num_envs=1G", "Lower run.num_envs"),
    (f"{SPREAD} --set team.agnet.gamma=0.5", "Did you mean 'team.agent'?"),
    (f"{SPREAD} --config nowhere.toml", "Can't read nowhere.toml"),
    (f"{SPREAD} --init nowhere", "no run folder at"),
    (f"{SPREAD} --team agent=random", "No team is left to learn"),
    ("train mappo simple_tag --team agent=ddgp", "Did you mean 'ddpg'?"),
    ("train mappo simple_tag --team prey=ddpg", "Unknown role 'prey'"),
    ("train ippo simple --set algo.critic=gat", "Unknown setting 'algo.critic'"),
    ("train maddpg simple --set algo.replay_size=1e12", "Lower algo.replay_size"),
    ("train maddpg simple --set algo.replay_size=10", "less than algo.batch_size"),
    ("train qmix simple --set env.continuous_actions=true", "need discrete actions"),
    ("train vdn simple_tag --team agent,adversary=vdn", "opposing sides"),
    ("train mappo pettingzoo:nowhere.py:make", "There is no file"),
    ("train mappo pettingzoo:no_such_module", "No module named 'no_such_module'"),
    (f"train mappo {hosted('Countr')}", "Did you mean 'Counter'?"),
    (f"train mappo {hosted('Counter')} --set env.limt=3", "Did you mean 'env.limit'?"),
    (f"train qmix {hosted('Nim')}", "in a turn-based game only one acts"),
    (f"train mappo {hosted('Unbounded')}", "finite bounds"),
    (f"train mappo {hosted('not_an_environment')}", "not a PettingZoo environment"),
    (f"{SPREAD} --set env.N=1000 --set run.num_envs=128", "Lower env.N."),
    (f"{SPREAD} --set algo.history=1000 --set run.num_envs=30k", "Lower algo.history."),
    ("train qmix 3m --set algo.window=100k --set algo.batch_size=5k", "an update's batch"),
    pytest.param(f"{SPREAD} --set algo.hidden=[{'8,' * 5000}]", "at most 64", id="deep network"),
    pytest.param(f"{SPREAD} --set env.N={'9' * 5000}", "env.N: a value has more", id="digits"),
    pytest.param(f"{SPREAD} --set env.N=0x{'f' * 5000}", "env.N: a value has more", id="hex"),
    pytest.param(f"{SPREAD} --set env.N={'[' * 2000}", "env.N: a value is nested", id="nested"),
    pytest.param(f"{SPREAD} --set env{'.a' * 2000}=1", "nested more than 32", id="dotted"),
    ("eval nowhere", "no run folder at nowhere"),
    pytest.param(f"eval {'x' * 300}", "x" * 300, id="long name"),
    ("resume .", "no config.toml"),
    ("list qmixx", "Did you mean 'qmix'?"),
]


@pytest.mark.parametrize(("line", "cause"), CASES)
def test_bad_input_is_named_before_anything_is_compiled_or_written(line, cause, capsys, tmp_path):
    compiled = []

    def listen(event, duration, **_):
        compiled.extend([event] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        status, results, message = cli(capsys, *shlex.split(line))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert (status, results) == (2, "")
    assert cause in message
    assert len(message.splitlines()) <= 2
    assert not compiled
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{SPREAD} --out run", "already holds a run"),
        (f"{SPREAD} --out run/policies", "isn't empty"),
        (f"{SPREAD} --out run/metrics.csv", "is a file"),
        (f"{SPREAD} --config run/metrics.csv", "isn't valid TOML"),
        ("eval run --episodes 0", "episodes = 0"),
        ("eval .", "a run within it, such as run"),
        ("eval run@worst", "`best` or a step"),
        ("eval run --set algo.gamma=1", "start with: env., run."),
        ("render run --out a.avi", ".gif or .mp4"),
        ("render run --env smac:3m", "can't draw the real game"),
        ("resume run@best", "--init"),
    ],
)
def test_an_existing_run_is_left_as_it_was(line, cause, capsys, spread_run, tmp_path):
    run = shutil.copytree(spread_run.path, tmp_path / "run")
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    status, _, message = cli(capsys, *shlex.split(line))
    assert status == 2
    assert cause in message
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 2000 + "]" * 2000, "a" + ".a" * 40_000 + " = 1"], ids=len
)
@pytest.mark.parametrize("line", [f"{SPREAD} --config ", "sweep ", "train qmix battle:"])
def test_a_file_nested_past_reason_is_refused(line, text, capsys, tmp_path):
    (tmp_path / "deep.toml").write_text(text)
    status, _, message = cli(capsys, *f"{line}deep.toml".split())
    assert (status, "deep.toml" in message, "nested more than 32" in message) == (2, True, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_flags_beat_the_file_and_the_file_beats_the_preset_however_it_was_saved(
    encoding, ending, tmp_path
):
    path = tmp_path / "config.toml"
    text = 'steps = "2k"\nseed = 3\n[algo]\ngamma = 0.5 # é\nclip = 0.3\n'
    path.write_bytes(text.replace("\n", ending).encode(encoding))
    config = plan_run("mappo", "simple", gather(path, {"algo.clip": 0.1}, seed=4)).config
    assert (config.steps, config.seed, config.algo["gamma"], config.algo["clip"]) == (
        2000,
        4,
        0.5,
        0.1,
    )


@pytest.mark.parametrize("text", ["2000000", "2e6", "2M", "2000k", "0.002G", "2_000_000", 2e6])
def test_counts_are_read_in_every_spelling(text):
    assert parse_count(text) == 2_000_000


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-99, 99)
    | st.text(st.characters(codec="utf-8", exclude_characters="\r")),
    lambda parts: (
        st.lists(parts, max_size=3) | st.dictionaries(st.sampled_from(["a", "b.c", "d e"]), parts)
    ),
    max_leaves=6,
)


@given(values)
def test_an_environments_arguments_survive_the_config_file(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "round-trip.toml"
    path.write_bytes(to_toml({"env": {"value": value}}).encode())
    assert read_toml(path) == {"env": {"value": value}}
