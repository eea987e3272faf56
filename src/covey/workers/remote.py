"""A worker on a Ray node: the actor there, and the driver's handle on it.

The actor starts the worker as a process of its own, so a simulator may hang, crash or have another
Python. Steps go to that process over a socket, since Ray's calls cost far more.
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
from covey.hosts.served import set_up
from covey.system import stopping
from covey.system.importing import users_search_path
from covey.system.processes import wire
from covey.system.processes.child import Spawned, greeting
from covey.system.sources import mirrored
from covey.workers import worker
from covey.workers.worker import CLOSE_SECONDS, START_SECONDS, Answer, WorkerLost

POLL_SECONDS = 1.0  # between looks at whether the run should stop
CONNECT_SECONDS = 20.0


class Endpoint(NamedTuple):
    address: tuple[str, int]
    token: bytes  # it travels through Ray, and nobody without it is served
    mirror: str  # where Ray has unpacked the user's files
    path: list[str]


class NodeActor:
    """Runs on a node. It accepts the driver's connection, and hands that to a new process."""

    def listen(self) -> Endpoint:
        host = sys.modules["ray"].util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._server = socket.create_server((host, 0), family=family)
        self._token = secrets.token_bytes()
        return Endpoint(self._server.getsockname()[:2], self._token, str(Path.cwd()), sys.path)

    def start(self, python: str) -> None:
        with self._server, self._accept() as link, worker.starting(python) as variables:
            link.setblocking(True)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            # The handle keeps the process alive for as long as this actor lives.
            self._process = Spawned(worker.__name__, link.fileno(), variables, 0, python)

    def _accept(self) -> socket.socket:
        """Wait for a connection that begins with the token, and close any other."""
        while True:
            link, given = self._server.accept()[0], b""
            link.settimeout(CONNECT_SECONDS)
            with suppress(OSError):
                while (left := len(self._token) - len(given)) and (more := link.recv(left)):
                    given += more
            if secrets.compare_digest(given, self._token):
                return link
            link.close()


class Remote:
    """The driver's handle on a worker, on which two threads may each have a call under way.

    A call is never tried twice, since it may have run.
    """

    def __init__(self, ray: Any, actor: Any, make: bytes, seed: int, python: str) -> None:
        self._ray, self._actor, self._start = ray, actor, (make, seed, python)
        self._endpoint, self._lock = actor.listen.remote(), Lock()
        self._socket: socket.socket | None = None
        self._waiting = deque[SimpleQueue]()  # for the answers, which come in the calls' order
        self._last_error: Any = None  # the error that ended it, if it could tell of one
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
        if not (endpoint := self._wait_for(self._endpoint)):
            return
        try:
            self._socket = link = socket.create_connection(endpoint.address, CONNECT_SECONDS)
        except OSError as error:
            if self._wait_for(self._actor.listen.remote()):  # or else its node has just been lost
                host, port = endpoint.address
                raise InputError(
                    f"Can't reach the Ray node {host} on port {port}: {error}."
                ) from None
            return
        link.setblocking(True)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._stream, mirror = link.makefile("wb"), endpoint.mirror
        wire.write(self._stream, endpoint.token)
        self._wait_for(self._actor.start.remote(python))
        cwd = str(mirrored(Path.cwd(), mirror))
        path = [] if python else endpoint.path
        path += [str(mirrored(folder, mirror)) for folder in users_search_path()]
        served = wire.dumps(partial(set_up, make, seed, {}, mirror=mirror, cwd=cwd))
        wire.write(self._stream, greeting(served, path, bool(python)))
        self._ready_by = monotonic() + START_SECONDS
        Thread(
            target=wire.read_messages, args=(link.makefile("rb"), self._deliver), daemon=True
        ).start()

    def _wait_for(self, result: Any) -> Any:
        """Return the result of a call to the actor, or None if the actor is lost."""
        errors = self._ray.exceptions
        while True:
            try:
                return self._ray.get(result, timeout=POLL_SECONDS)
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
            self._last_error, self._is_gone = message or self._last_error, True
            while self._waiting:
                self._waiting.popleft().put(message)

    def _answer(self, inbox: SimpleQueue, seconds: float) -> Any:
        deadline = max(monotonic(), self._ready_by) + seconds
        while True:
            with suppress(Empty):
                match inbox.get(timeout=min(POLL_SECONDS, seconds)) or self._last_error:
                    case ("result", result):
                        self._ready_by = 0
                        return result
                    case ("error", message, blames_input):
                        raise worker.failure(message, blames_input)
                raise WorkerLost("was lost on its Ray node")
            stopping.leave_if_asked(0)
            if monotonic() > deadline:
                raise worker.timed_out(seconds)
