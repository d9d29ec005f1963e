"""The process that holds one vendor's Python plugin: `python -m netready.profiles.plugin_worker NAME`.

It imports the plugin once, and forks for each run of a probe. So a probe can hang, crash or leak without
touching the agent or another probe. The agent does the probe's host reads for it, and so knows which changes
on the node should run the probe again.
"""

import io
import json
import os
import re
import socket
import sys
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from netready.host.facts import Failure, Unreadable
from netready.host.view import Host, decode_answer
from netready.model import DOCS_PATTERN, Origin
from netready.profiles.plugin_api import ENTRY_POINT_GROUP, Probe
from netready.util.text import shortened

T = TypeVar("T")


class _Agent:
    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def send(self, **message: Any) -> Any:
        self._stream.write(json.dumps(message).encode() + b"\n")
        self._stream.flush()
        return json.loads(self._stream.readline() or b"null")

    def ask(self, key: tuple[Any, ...], pace: object = None) -> Any:
        value = decode_answer(key, self.send(read=key))
        if isinstance(value, Failure):
            raise Unreadable(value.reason, value.message)
        return value

    def given(self, key: tuple[Any, ...], default: T) -> T:
        return cast(T, self.ask(key))


def load(name: str) -> dict[str, Probe]:
    """Imports a plugin, and returns its probes by name.

    The entry point names a probe, a list of them, or a module that holds some.
    """
    found = entry_points(group=ENTRY_POINT_GROUP, name=name)
    if not found:
        raise LookupError(f"no installed package has the entry point {name} in the group {ENTRY_POINT_GROUP}")
    loaded = next(iter(found)).load()
    candidates = vars(loaded).values() if isinstance(loaded, ModuleType) else loaded
    candidates = [candidates] if isinstance(candidates, Probe) or callable(candidates) else candidates
    probes: dict[str, Probe] = {}
    for candidate in candidates:
        if (
            isinstance(candidate, Probe)
            and probes.setdefault(candidate.declaration.name, candidate) != candidate
        ):
            raise LookupError(f"two of its probes are named {candidate.declaration.name}")
    if not probes:
        raise LookupError("its entry point leads to nothing declared with @probe")
    return probes


def origin_of(name: str) -> Origin | None:
    """Returns the version of the plugin's package, and the URL that the package calls Documentation."""
    package = next(iter(entry_points(group=ENTRY_POINT_GROUP, name=name))).dist
    if not package:
        return None
    urls = (entry.partition(",") for entry in package.metadata.get_all("Project-URL") or ())
    docs = next((url.strip() for label, _, url in urls if label.lower() in ("documentation", "docs")), "")
    version = package.metadata.get_all("Version") or [""]
    return Origin(name, version[0][:64], docs if re.fullmatch(DOCS_PATTERN, docs) else "")


def main(name: str) -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        probes, origin = load(name), origin_of(name)
    except (Exception, SystemExit) as error:
        said = shortened(f"{type(error).__name__}: {error}", 500)
        control.sendall(json.dumps({"error": said}).encode() + b"\n")
        return
    declarations = [replace(probe.declaration, origin=origin) for probe in probes.values()]
    control.sendall(msgspec.json.encode({"probes": declarations}) + b"\n")
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        # The double fork orphans the probe's process. The agent then adopts that process, and can kill and
        # reap it by its id.
        if middle := os.fork():
            os.close(descriptors[0])
            os.waitpid(middle, 0)
            continue
        try:
            control.close()
            if not os.fork():
                _run(probes, descriptors[0])
        finally:
            os._exit(0)


def _run(probes: dict[str, Probe], descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    agent, pid = _Agent(socket.socket(fileno=descriptor).makefile("rwb")), os.getpid()
    probe = probes[agent.send(pid=pid)]
    os.setsid()
    result = probe(Host(agent))
    # A probe that forks may return in both processes, and only the original may answer.
    if os.getpid() == pid:
        agent.send(result=msgspec.to_builtins(result))


if __name__ == "__main__":
    main(sys.argv[1])
