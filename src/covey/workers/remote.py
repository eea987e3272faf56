"""A worker on a Ray node. Both ends are here.

An actor starts the worker's process and minds it, so a simulator may hang, crash or have another
Python. Steps go to that process over a connection of its own, since Ray's calls cost far more.
"""

import secrets
import socket
import sys
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from time import monotonic
from typing import Any, NamedTuple

from covey.errors import InputError
from covey.hosts.served import Setup, set_up
from covey.system import stopping
from covey.system.importing import users_search_path
from covey.system.processes import wire
from covey.system.processes.child import Spawned, greeting
from covey.system.sources import mirrored
from covey.workers import worker
from covey.workers.worker import CLOSE_SECONDS, START_SECONDS, Answer, WorkerLost

PATIENCE = 1.0  # seconds between looks at whether the run should stop
CONNECT_SECONDS = 20.0


class Invitation(NamedTuple):
    address: tuple[str, int]
    token: bytes  # it travels through Ray, and nobody without it is served
    mirror: str  # where Ray has unpacked the user's files
    path: list[str]


class Minder:
    """The actor."""

    def invite(self) -> Invitation:
        host = sys.modules["ray"].util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._door, self._token = (
            socket.create_server((host, 0), family=family),
            secrets.token_bytes(),
        )
        return Invitation(self._door.getsockname()[:2], self._token, str(Path.cwd()), sys.path)

    def start(self, python: str) -> None:
        with self._door, self._guest() as guest, worker.starting(python) as variables:
            guest.setblocking(True)
            guest.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._process = Spawned(worker.__name__, guest.fileno(), variables, 0, python)

    def _guest(self) -> socket.socket:
        while True:
            guest, given = self._door.accept()[0], b""
            guest.settimeout(CONNECT_SECONDS)
            with suppress(OSError):
                while (left := len(self._token) - len(given)) and (more := guest.recv(left)):
                    given += more
            if secrets.compare_digest(given, self._token):
                return guest
            guest.close()


class Remote:
    """Two threads may each have a call under way. A call is never tried twice: it may have run."""

    def __init__(self, ray: Any, actor: Any, make: bytes, seed: int, python: str) -> None:
        self._ray, self._actor, self._start = ray, actor, (make, seed, python)
        self._invitation, self._lock = actor.invite.remote(), Lock()
        self._socket: socket.socket | None = None
        self._waiting = deque[SimpleQueue]()  # for the answers, which come in the calls' order
        self._last: Any = None  # the error that ended it, if it could tell of one
        self._is_gone, self._ready_by = False, 0.0

    def call(self, seconds: float, method: str, *arguments: Any) -> Answer:
        return partial(self._answer, self._send(method, *arguments), seconds)

    def _send(self, method: str, *arguments: Any) -> SimpleQueue:
        inbox = SimpleQueue[Any]()
        with self._lock:
            if not (self._socket or self._is_gone):
                self._connect()
            self._waiting.append(inbox)
            if self._is_gone:
                inbox.put(None)
            else:
                wire.send(self._stream, method, arguments)
        return inbox

    def close(self) -> None:
        if self._socket:
            with suppress(Empty):
                self._send("close").get(timeout=CLOSE_SECONDS)
        self.kill()

    def kill(self) -> None:
        self._is_gone = True
        self._ray.kill(self._actor)
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            with suppress(OSError):
                self._stream.close()
            self._socket.close()

    def _connect(self) -> None:
        make, seed, python = self._start
        if not (invitation := self._wait_for(self._invitation)):
            return
        try:
            self._socket = link = socket.create_connection(invitation.address, CONNECT_SECONDS)
        except OSError as error:
            if self._wait_for(self._actor.invite.remote()):  # or else its node has just been lost
                host, port = invitation.address
                raise InputError(
                    f"Can't reach the Ray node {host} on port {port}: {error}."
                ) from None
            return
        link.setblocking(True)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._stream, mirror = link.makefile("wb"), invitation.mirror
        wire.write(self._stream, invitation.token)
        self._wait_for(self._actor.start.remote(python))
        setup = Setup(seed, {}, mirror, str(mirrored(Path.cwd(), mirror)))
        path = [] if python else invitation.path
        path += [str(mirrored(folder, mirror)) for folder in users_search_path()]
        served = wire.dumps(partial(set_up, make, setup))
        wire.write(self._stream, greeting(served, path, bool(python)))
        self._ready_by = monotonic() + START_SECONDS
        Thread(
            target=wire.read_messages, args=(link.makefile("rb"), self._deliver), daemon=True
        ).start()

    def _wait_for(self, result: Any) -> Any:
        """None if the actor is lost."""
        errors = self._ray.exceptions
        while True:
            try:
                return self._ray.get(result, timeout=PATIENCE)
            except errors.GetTimeoutError:
                stopping.leave_if_asked(0)
            except errors.RayTaskError as error:
                raise error.cause from None
            except errors.RayError:
                self._is_gone = True
                return None

    def _deliver(self, message: Any) -> None:
        if message and message[0] == "result":
            self._waiting.popleft().put(message)
            return
        with self._lock:  # it has ended, and this is its answer to every call
            self._last, self._is_gone = message or self._last, True
            while self._waiting:
                self._waiting.popleft().put(message)

    def _answer(self, inbox: SimpleQueue, seconds: float) -> Any:
        deadline = max(monotonic(), self._ready_by) + seconds
        while True:
            with suppress(Empty):
                match inbox.get(timeout=min(PATIENCE, seconds)) or self._last:
                    case ("result", result):
                        self._ready_by = 0
                        return result
                    case ("error", message, blames_input):
                        raise worker.failure(message, blames_input)
                raise WorkerLost("was lost on its Ray node")
            stopping.leave_if_asked(0)
            if monotonic() > deadline:
                raise worker.silence(seconds)
