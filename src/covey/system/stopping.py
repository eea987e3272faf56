"""Lets code that waits for other processes see that this one has been asked to stop."""

from threading import Event

REQUESTS: list[Event] = []  # one for each run that is listening for signals
SIGNAL_SECONDS = 0.5  # another process may be signalled, and die, just before this one is


class Stopped(KeyboardInterrupt):
    """The work at hand was given up, since the run was asked to stop. Its learners are sound."""


def leave_if_asked(seconds: float = SIGNAL_SECONDS) -> None:
    if REQUESTS and REQUESTS[-1].wait(seconds):
        raise Stopped
