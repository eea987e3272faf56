"""`train --resume`: whether a folder's run is the one that the command asks for."""

from covey.config.file import Config
from covey.errors import InputError
from covey.settings.text import Table, flatten

# The beginnings of the dotted keys that must always match, and of those that never need to.
ALWAYS = "algorithm", "environment", "seed", "init", "data", "teams.", "env.", "run.self_play"
FREE = "steps", "format", "started_in", "from_run.", "data_digest", "files.", "env.render_mode"


def refuse_another_run(path: object, stored: Config, asked: Config, given: Table) -> None:
    """Refuses a stored run that differs. Most defaults don't count, as they follow the machine."""
    then, now = (flatten(each.model_dump(mode="json")) for each in (stored, asked))
    named = flatten(given)
    for key in then | now:
        counts = (key in named or key.startswith(ALWAYS)) and not key.startswith(FREE)
        if counts and then.get(key) != now.get(key):
            raise InputError(
                f"{path} holds a run with {key}={then.get(key)}, and this command asks for "
                f"{now.get(key)}. Give the command as it was, or choose another --out."
            )
