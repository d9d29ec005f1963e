"""Runs vendors' Python probes. Each plugin has a process of its own, whose program is plugin_worker.py.

Only Linux nodes have plugins, so the code that handles their processes is imported on first use.
"""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from netready.host.cache import Topics
from netready.host.facts import Unreadable
from netready.host.machine import Machine
from netready.host.view import READS, AgentHost, as_key, encode_answer
from netready.model import Declaration, Result, unknown

_LOAD_SECONDS = 30
_LONGEST_MESSAGE = 64 * 1024
_MOST_READS = 500
_Declarations = Annotated[tuple[Declaration, ...], msgspec.Meta(max_length=64)]


@dataclass
class _Worker:
    child: "subprocess.Popen[bytes]"
    control: socket.socket
    declarations: tuple[Declaration, ...] = ()


class _Started(msgspec.Struct):
    """The first message from a Python probe's process. The agent needs the pid to kill it on a timeout."""

    pid: int


class _Message(msgspec.Struct):
    """A message from a probe's process. It either asks for a host read, or ends the run with a result."""

    read: Any = None
    result: Result | None = None


class Plugins:
    def __init__(self, machine: Machine) -> None:
        machine.source.delegated |= {
            AgentHost.python_plugin: self.declarations,
            AgentHost.python_probe: self.run,
        }
        self._answer = machine.cache.answer
        self._workers: dict[str, _Worker] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._starting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def declarations(self, _: Topics, plugin: str) -> tuple[Declaration, ...]:
        return (await self._worker(plugin)).declarations

    async def run(self, topics: Topics, plugin: str, name: str, seconds: float) -> Result:
        from netready.host.linux import process

        worker = await self._worker(plugin)
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours, limit=_LONGEST_MESSAGE)
        pid = None
        try:
            with theirs:
                socket.send_fds(worker.control, [b"r"], [theirs.fileno()])
            async with asyncio.timeout(seconds):
                pid = process.claim(msgspec.convert(json.loads(await reader.readline()), _Started).pid)
                reply: Any = name
                for _ in range(_MOST_READS):
                    writer.write(json.dumps(reply).encode() + b"\n")
                    await writer.drain()
                    message = msgspec.convert(json.loads(await reader.readline()), _Message)
                    if message.result:
                        return message.result
                    key = as_key(message.read)
                    if key[0] not in READS or not READS[key[0]].public:
                        return unknown("ProbeError", f"it asked for {key[0]}, which is not a read of Host")
                    reply = encode_answer(self._answer(key, topics))
                return unknown("ProbeError", f"it made more than the limit of {_MOST_READS} reads in one run")
        except TimeoutError:
            return unknown("TimedOut", f"it did not end within {seconds:g}s")
        except (OSError, ValueError, msgspec.ValidationError):
            return unknown("ProbeError", "its process ended without a result")
        finally:
            writer.close()
            if pid:
                await process.finish(pid)

    def keep_only(self, plugins: Collection[str]) -> None:
        for plugin in self._workers.keys() - set(plugins):
            self._stopping.add(task := asyncio.create_task(self._stop(plugin)))
            task.add_done_callback(self._stopping.discard)

    async def close(self) -> None:
        await asyncio.gather(*self._stopping)
        for plugin in list(self._workers):
            await self._stop(plugin)

    async def _worker(self, plugin: str) -> _Worker:
        from netready.host.linux import process

        async with self._starting[plugin]:
            if plugin in self._workers and not process.has_ended(self._workers[plugin].child.pid):
                return self._workers[plugin]
            await self._stop(plugin)
            ours, theirs = socket.socketpair()
            with theirs:
                # The flag -P keeps the working directory off the import path.
                child = process.start_worker(
                    [sys.executable, "-P", "-m", "netready.profiles.plugin_worker", plugin], theirs
                )
            ours.setblocking(False)
            worker = self._workers[plugin] = _Worker(child, ours)
            try:
                worker.declarations = await _read_declarations(ours)
            except BaseException:
                await self._stop(plugin)
                raise
            return worker

    async def _stop(self, plugin: str) -> None:
        from netready.host.linux import process

        if worker := self._workers.pop(plugin, None):
            worker.control.close()
            await process.finish(worker.child.pid, worker.child)


async def _read_declarations(control: socket.socket) -> tuple[Declaration, ...]:
    data, cause = b"", "its process ended while it was imported"
    try:
        async with asyncio.timeout(_LOAD_SECONDS):
            while not data.endswith(b"\n") and len(data) < _LONGEST_MESSAGE:
                if not (part := await asyncio.get_running_loop().sock_recv(control, _LONGEST_MESSAGE)):
                    break
                data += part
        with contextlib.suppress(json.JSONDecodeError):
            message = json.loads(data)
            cause = message.get("error") or ""
            if not cause:
                return msgspec.convert(message["probes"], _Declarations)
    except TimeoutError:
        cause = f"importing it took more than {_LOAD_SECONDS}s"
    except msgspec.ValidationError as error:
        cause = str(error)
    raise Unreadable("ProbeNotLoaded", cause)
