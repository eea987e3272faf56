"""Brings what an earlier format stored up to today's, in memory. The files are never rewritten.

Arrays are stored by their paths in a tree, so renaming or adding a field needs a step here.
"""

from collections.abc import Callable

from covey.store.tensors import Contents

Step = Callable[[Contents], Contents]

# The first step leads from format 1 to format 2, and so on.
POLICY_STEPS: tuple[Step, ...] = ()
CHECKPOINT_STEPS: tuple[Step, ...] = ()


def upgrade(contents: Contents, steps: tuple[Step, ...]) -> Contents:
    for step in steps[contents.format - 1 :]:
        contents = step(contents)._replace(format=contents.format + 1)
    return contents
