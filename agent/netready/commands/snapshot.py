"""Implements the command `netready snapshot`, with its flags."""

import contextlib
import json
import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from netready.commands.shared import flags
from netready.commands.shared.inspection import inspect, judged
from netready.replay import snapshot

if TYPE_CHECKING:
    from netready.kube.client import Api

DESCRIPTION = (
    "It is JSON of up to 16 MiB, which later releases read too. It holds addresses, link and file names, "
    "and probes' messages. CNI configs are masked but for the harmless values that probes read, tokens are "
    "reduced to their expiry, and HTTP bodies are left out. For a command, a request or a probe that met a "
    "secret it holds only the result, so a replay runs nothing."
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_optional_node(parser)
    flags.add_host_flags(parser)
    flags.add_listen(parser)
    flags.default_to_the_agents(parser)


def main(arguments: Namespace) -> int:
    if arguments.node:
        # This imports aiohttp, which is slow to load and is not needed without a cluster.
        from netready.commands.shared import cluster

        local = ("config", "probe_dir", "labelled_profiles", "host_root", "listen")
        given = [name for name in local if getattr(arguments, name)]
        given += ["node_name"] * (arguments.node_name not in (None, os.environ.get("NODE_NAME")))
        flags.refuse(given, "is for this machine; with node/NAME, that agent's own settings count")
        return cluster.run(arguments, _ask_remote_agent)
    seen = inspect(arguments)
    print(snapshot.write(seen, judged(seen).ready))
    return 0


async def _ask_remote_agent(api: "Api", arguments: Namespace) -> int:
    from netready.commands.shared import remote_agent

    async with contextlib.aclosing(remote_agent.AgentConnection(api, arguments.node)) as connection:
        print(json.dumps(await connection.snapshot(), indent=1))
    return 0
