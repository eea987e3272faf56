"""Reads the entities that a Python environment declares in its metadata."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from covey.errors import InputError
from covey.spaces.entities import with_entities
from covey.types import Entities, EnvSpec

_DECLARED = TypeAdapter(dict[str, list[Entities]], config=ConfigDict(extra="forbid"))


def with_declared(spec: EnvSpec, given: Any) -> EnvSpec:
    """Add the entities of metadata["entities"] to a spec: one list for all, or lists by role.

    The key may mean something else, so an error is stored until an entity network needs them.
    """
    if given is None:
        return with_entities(spec, {})
    by_role = given if isinstance(given, Mapping) else dict.fromkeys(spec.roles, given)
    try:
        return with_entities(spec, _DECLARED.validate_python(by_role))
    except ValidationError as error:
        first = error.errors()[0]
        fault = (
            "Each entry has a name, start, count and size, and may have a first_action, "
            "position_size, origin and blank. "
            f"At {list(first['loc'])}: {first['msg']}."
        )
    except InputError as error:
        fault = str(error)
    return replace(spec, entity_fault=f"The environment's metadata['entities'] is faulty. {fault}")
