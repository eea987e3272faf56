"""Rules: a user's plain functions and classes that play agents, where the environment runs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.errors import InputError, brief, unknown
from covey.spaces import kinds
from covey.spaces.actions import pair_leaves
from covey.spaces.agents import AgentCodec
from covey.spaces.masks import find_mask
from covey.system.importing import blame, import_place, names_code, short_name, split_target
from covey.types import Actions

ByAgent = Mapping[Any, Any]
GIVEN: dict[str, Callable[..., Any]] = {}  # the rules that came from Python, by their names
ROUNDING = 1e-6  # of a continuous action's range


class Rule(NamedTuple):
    name: str  # FILE.py:NAME, MODULE:NAME, or a key of `GIVEN`
    agents: tuple[str, ...]
    given: Callable[..., Any] | None = None  # so that it reaches a worker, which has no `GIVEN`

    @classmethod
    def of(cls, name: str, agents: tuple[str, ...]) -> "Rule":
        return cls(name, agents, GIVEN.get(name))


def name_rule(rule: Callable[..., Any]) -> str:
    """A name for a rule that was given from Python. Two rules never get the same."""
    if known := [name for name, each in GIVEN.items() if each is rule]:
        return known[0]
    stem = getattr(rule, "__name__", type(rule).__name__).strip("<>")
    taken = sum(name.startswith((f"{stem}(", f"{stem}#")) for name in GIVEN)
    GIVEN[name := f"{stem}#{taken + 1}()" if taken else f"{stem}()"] = rule
    return name


def names_rule(name: str) -> bool:
    """Whether it is written as a rule's name is. Nothing is imported."""
    return name.endswith("()") or names_code(name)


def find_rule(name: str, given: Callable[..., Any] | None = None) -> Callable[..., Any]:
    rule = given or GIVEN.get(name) or _imported(name)
    if isinstance(rule, type):
        if not all(callable(getattr(rule, each, None)) for each in ("reset", "act")):
            raise InputError(
                f"{name} is no rule, since it lacks reset() or act(observations, infos). "
                "Nor is it an algorithm that could play here: those subclass covey.extend's."
            )
        return rule
    try:
        inspect.signature(rule).bind({}, {})
    except TypeError:
        raise InputError(f"The rule {name} must be a function of (observations, infos).") from None
    return rule


def _imported(name: str) -> Any:
    if name.endswith("()"):
        raise InputError(
            f"The rule {name} was given from Python, and this process doesn't have it. "
            "To play a run's rule later, keep it in a file and name it as FILE.py:NAME."
        )
    place, inside = split_target(name)
    members = vars(import_place(place))
    if inside not in members:
        own = [k for k, x in members.items() if getattr(x, "__module__", 0) == members["__name__"]]
        raise unknown(f"rule or algorithm in {place}:", inside, own)
    return members[inside]


class RulePlay:
    """The rules of one copy of an environment. A class gets one instance, for all its episodes."""

    def __init__(self, rules: Sequence[Rule], codec: AgentCodec) -> None:
        self._rules, self._codec = rules, codec
        self._found: dict[int, Any] = {}
        self._instances: dict[int, Any] = {}
        self.reset()

    def reset(self) -> None:
        self._time, self._begun = -1, set[int]()
        # An agent that isn't asked keeps its last action, for a critic at a truncation.
        self.latest: Actions = self._codec.blank_actions(1)

    def choose(
        self, observations: ByAgent, infos: ByAgent, acting: Sequence[Any]
    ) -> dict[Any, Any]:
        """The rules' actions as they gave them. `latest` then has them as learners read them."""
        chosen, self._time = {}, self._time + 1
        for i, rule in enumerate(self._rules):
            if not (own := [agent for agent in acting if str(agent) in rule.agents]):
                continue
            told = {agent: infos.get(agent) or {} for agent in own}
            masks = {agent: find_mask(observations[agent], told[agent]) for agent in own}
            if i not in self._found:
                self._found[i] = find_rule(rule.name, rule.given)
            try:
                actions = self._ask(i, {agent: observations[agent] for agent in own}, told)
            except Exception as error:
                raise _fault(rule, f"raised {self._where(own)}: {blame(error)}") from error
            if not isinstance(actions, Mapping):
                raise _fault(
                    rule, f"gave {brief(actions)} {self._where(own)}, and no dict by agent."
                )
            for agent in own:
                try:
                    self._keep(agent, actions.get(agent), masks[agent])
                except (ValueError, TypeError, LookupError) as error:
                    illegal = f"gave {agent} an illegal action at step {self._time}"
                    raise _fault(rule, f"{illegal}: {brief(error)}.") from None
                chosen[agent] = actions[agent]
        return chosen

    def write(self, ruled: Actions, copy: int) -> None:
        for name, action in self.latest.items():
            for array, part in zip(ruled[name], action, strict=True):
                array[copy] = part[0]

    def _where(self, agents: Sequence[Any]) -> str:
        return f"at step {self._time}, for {brief(', '.join(map(str, agents)))}"

    def _ask(self, number: int, observations: ByAgent, infos: ByAgent) -> Any:
        if not isinstance(rule := self._found[number], type):
            return rule(observations, infos)
        if number not in self._instances:
            self._instances[number] = rule()
        if number not in self._begun:
            self._begun.add(number)
            self._instances[number].reset()
        return self._instances[number].act(observations, infos)

    def _keep(self, agent: Any, action: Any, mask: Any) -> None:
        group, row, _ = self._codec.place(agent)
        codec = self._codec.action_codec(agent)
        for leaf, part in pair_leaves(codec.space, action):
            if part is None:
                raise ValueError("it is missing")
            if isinstance(leaf, kinds.Box) and not _is_within(leaf, part):
                raise ValueError(f"{part!r} is outside {leaf}")
        discrete, continuous = codec.from_space(action)
        if mask is not None and group.action.heads:
            legal = group.action.by_head(self._codec.read_mask(agent, mask))
            if any(head.any() and not head[i] for head, i in zip(legal, discrete, strict=True)):
                raise ValueError(f"its action mask bars {action!r}")
        parts = discrete, group.action.from_bounds(continuous)
        for array, part in zip(self.latest[group.name], parts, strict=True):
            array[0, row] = part


def _fault(rule: Rule, what: str) -> InputError:
    return InputError(f"The rule {short_name(rule.name)} {what}")


def _is_within(box: kinds.Box, value: Any) -> bool:
    x, slack = np.reshape(value, box.shape), ROUNDING * (box.high.astype(float) - box.low)
    return bool(((x >= box.low - slack) & (x <= box.high + slack)).all())
