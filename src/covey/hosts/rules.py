"""Rules: a user's plain functions and classes that play agents, where the environment runs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from covey.errors import InputError, brief, unknown
from covey.spaces.actions import pair_leaves
from covey.spaces.agents import AgentCodec
from covey.spaces.masks import find_mask
from covey.system.importing import blame, import_place, names_code, short_name, split_target
from covey.types import Actions

ByAgent = Mapping[Any, Any]
GIVEN: dict[str, Callable[..., Any]] = {}  # the rules that came from Python, by their names


class Rule(NamedTuple):
    name: str  # FILE.py:NAME, MODULE:NAME, or a key of `GIVEN`
    agents: tuple[str, ...]
    given: Callable[..., Any] | None = None  # so that it reaches a worker, which has no `GIVEN`

    @classmethod
    def of(cls, name: str, agents: tuple[str, ...]) -> "Rule":
        return cls(name, agents, GIVEN.get(name))


def name_rule(rule: Callable[..., Any]) -> str:
    """Register a rule that was given from Python under a name of its own, and return that name."""
    if known := [name for name, each in GIVEN.items() if each is rule]:
        return known[0]
    stem = getattr(rule, "__name__", type(rule).__name__).strip("<>")
    taken = sum(name.startswith((f"{stem}(", f"{stem}#")) for name in GIVEN)
    name = f"{stem}#{taken + 1}()" if taken else f"{stem}()"
    GIVEN[name] = rule
    return name


def names_rule(name: str) -> bool:
    """Whether `name` has the form of a rule's name. Nothing is imported."""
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
    """Asks the rules of one copy for actions. A class gets one instance, for all the episodes."""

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
        """Return the rules' actions as they gave them, and keep them in `latest` for learners."""
        chosen, self._time = {}, self._time + 1
        for i, rule in enumerate(self._rules):
            if not (own := [agent for agent in acting if str(agent) in rule.agents]):
                continue
            own_infos = {agent: infos.get(agent) or {} for agent in own}
            masks = {agent: find_mask(observations[agent], own_infos[agent]) for agent in own}
            if i not in self._found:
                self._found[i] = find_rule(rule.name, rule.given)
            try:
                actions = self._ask(i, {agent: observations[agent] for agent in own}, own_infos)
            except Exception as error:
                raise _fault(rule, f"raised {self._where(own)}: {blame(error)}") from error
            if not isinstance(actions, Mapping):
                gave = f"gave {brief(actions)} {self._where(own)}"
                raise _fault(rule, f"{gave}, and no dict by agent.")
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
        """Write an action into `latest`, or raise a ValueError that says why it is illegal."""
        group, row, _ = self._codec.place(agent)
        codec = self._codec.action_codec(agent)
        if any(part is None for _, part in pair_leaves(codec.space, action)):
            raise ValueError("it is missing")
        discrete, continuous = codec.from_space(action, clip=False)
        if mask is not None and group.action.heads:
            legal = group.action.by_head(self._codec.read_mask(agent, mask))
            if any(head.any() and not head[i] for head, i in zip(legal, discrete, strict=True)):
                raise ValueError(f"its action mask bars {action!r}")
        parts = discrete, group.action.from_bounds(continuous)
        for array, part in zip(self.latest[group.name], parts, strict=True):
            array[0, row] = part


def _fault(rule: Rule, what: str) -> InputError:
    return InputError(f"The rule {short_name(rule.name)} {what}")
