"""Asks the agent that runs on this machine."""

import contextlib
import http.client
import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import msgspec

from netready.commands.parser import parse
from netready.commands.shared.flags import host_and_port
from netready.host.view import FROM_PODS, Key, decode_answer
from netready.model import Json
from netready.names import DEFAULT_LISTEN
from netready.report import document

_MAX_ANSWER_BYTES = 16 * 1024 * 1024
# Reading another program's answer as if it were the agent's raises one of these errors.
NOT_AN_AGENT = (http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def adopt_flags(arguments: Namespace) -> None:
    """Fills in the flags that were left out. In the agent's container they take the agent's values."""
    defaults: dict[str, Any] = {"host_root": "/", "listen": host_and_port(DEFAULT_LISTEN)}
    if words := _agent_arguments():
        theirs = vars(parse("netready", words))
        shared = ["config", "probe_dir", "labelled_profiles", "host_root", "listen", "node_name"]
        defaults = {
            name: theirs[name] for name in shared + ["kubeconfig", "context"] * (not arguments.kubeconfig)
        }
    for name, value in defaults.items():
        if not getattr(arguments, name, None):
            setattr(arguments, name, value)


def _agent_arguments() -> list[str]:
    """Returns the arguments of process 1 if it is an agent in our mount namespace.

    A debug container shares the agent's processes but not its files, so the agent's paths are of no use
    there.
    """
    try:
        words = os.fsdecode(Path("/proc/1/cmdline").read_bytes()).split("\0")[:-1]
        if not os.path.samefile("/proc/1/ns/mnt", "/proc/self/ns/mnt"):
            return []
    except OSError:
        return []
    # The command line may be "python /opt/netready/bin/netready run", "python -m netready run" or
    # "tini -- netready run".
    after = next((words[at + 1 :] for at, word in enumerate(words) if Path(word).name == "netready"), [])
    return after if "run" in after else []


def fetch(host: str, port: int, route: str) -> Any:
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
        connection.request("GET", route)
        return json.loads(connection.getresponse().read(_MAX_ANSWER_BYTES))


def report_of(address: tuple[str, int], node_name: str | None) -> Json | None:
    """Returns the agent's report, or None if no agent answers or it is that of another Node."""
    with contextlib.suppress(OSError, *NOT_AN_AGENT):
        report: Json = fetch(*address, "/status")
        if document.is_report(report) and node_name in (None, report["node"]):
            return report
    return None


def seen_by_pods(address: tuple[str, int], node_name: str) -> dict[Key, object]:
    """Returns what the agent's canary and trials have seen, or nothing if no agent for that Node answers."""
    with contextlib.suppress(OSError, msgspec.ValidationError, *NOT_AN_AGENT):
        proof = fetch(*address, "/proof")
        keys = [read.key() for read in FROM_PODS if read.name in proof["reads"]]
        if proof["node"] == node_name:
            return {key: decode_answer(key, proof["reads"][key[0]]) for key in keys}
    return {}
