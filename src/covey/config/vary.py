"""Opens and checks the variants of an environment that `run.vary` and `run.eval_env` ask for."""

from dataclasses import replace
from typing import Any

from covey.config.file import RunSettings
from covey.envs.source import Source, open_source
from covey.errors import InputError, brief, prefaced
from covey.settings.ranges import Range, is_range
from covey.settings.text import Table, flatten, merge, nest
from covey.spaces.layout import describe_mismatch
from covey.types import EnvSpec


def varied(source: Source, run: RunSettings, spec: EnvSpec) -> Source:
    """Returns the training environment. Each listed value and range's end must fit `spec`."""
    if not run.vary:
        return source
    if source.compiled or source.heavy:
        raise InputError(
            f"run.vary makes the environment anew for each episode, and {source.label} is "
            + ("too slow to start for that." if source.heavy else "compiled, with fixed settings.")
        )
    vary = {key: _parsed(key, among) for key, among in flatten(run.vary, is_range).items()}
    for key, among in vary.items():
        for value in among if isinstance(among, list) else (among["low"], among["high"]):
            with prefaced(f"With {key}={brief(value)} of run.vary:"):
                other = _variant(source, nest({key: value}), run, spec).spec
                mismatch = describe_mismatch(spec, other)
                if not mismatch and spec.state_size not in (0, other.state_size):
                    mismatch = f"state() has {other.state_size} numbers, and not {spec.state_size}"
                if mismatch:
                    raise InputError(f"One policy can't play them all, since {mismatch}.")
    return replace(source, recipe=replace(source.recipe, vary=vary))


def for_evaluation(source: Source, run: RunSettings, spec: EnvSpec) -> Source:
    """Returns the environment of the evaluations in training. It must fit the policies' `spec`."""
    if not run.eval_env:
        return source
    with prefaced("With run.eval_env:"):
        other = _variant(source, run.eval_env, run, spec)
        if mismatch := describe_mismatch(spec, other.spec):
            raise InputError(f"The policy can't be evaluated there, since {mismatch}.")
    return other


def _variant(source: Source, changes: Table, run: RunSettings, spec: EnvSpec) -> Source:
    arguments = merge(source.arguments, changes)
    return open_source(source.given, arguments, bool(spec.state_size), run.python, spec.turn_based)


def _parsed(key: str, among: Any) -> Any:
    if isinstance(among, dict):
        return Range.parse(among, f"run.vary.{key}.").model_dump()
    if not (isinstance(among, list | tuple) and among):
        raise InputError(
            f"run.vary.{key} must be a list such as [3,5,8], or a range such as {{low=3,high=8}}."
        )
    return list(among)
