"""What the demo prints, and the shell in which it and its reader run commands."""

import itertools
import os
import re
import shlex
import sys
import textwrap
from pathlib import Path

from lab import sandbox, tools
from lab.agent import NETREADY
from lab.process import run
from netready.util.commands import ON_NODE, WITH_KUBECTL

_HELPERS = Path("/run/demo")
_WIDTH = 100
_MARGIN = "    "
# A remedy's command is there to be pasted, and can be several hundred characters long.
_LONG_COMMAND = re.compile(rf"((?:{ON_NODE}|{WITH_KUBECTL})\n.{{,84}}) .+")


def step(title):
    print(f"\n\033[1m==> {title}\033[0m" if sys.stdout.isatty() else f"\n==> {title}")


def say(text):
    """Wraps each line by itself, so that a command's output keeps its layout."""
    for line in text.splitlines():
        indent = _MARGIN + re.match(" *", line)[0]
        wrapped = textwrap.fill(
            line, _WIDTH, initial_indent=_MARGIN, subsequent_indent=indent + "  ", break_on_hyphens=False
        )
        print(wrapped)


def show(command, node=None, only="", code=0):
    """Runs a command as the reader could, and prints the lines of its output that match `only`."""
    place = ["on", node.name] if node else []
    say(f"{node.name if node else ''}$ {command}")
    ended = run(_HELPERS / "enter", *place, *shlex.split(command), check=False)
    if ended.returncode != code:
        raise RuntimeError(f"{command} exited {ended.returncode}: {ended.stderr}{ended.stdout}")
    lines = _LONG_COMMAND.sub(r"\1 ...", ended.stdout).splitlines()
    for is_shown, group in itertools.groupby(lines, lambda line: bool(re.match(only, line))):
        say("\n".join(group) if is_shown else "...")


def way_in():
    """The definition of a shell function that runs a command in the demo's cluster."""
    return f'lab() {{ {sandbox.join_command()} {_HELPERS}/enter "$@"; }}'


def write_helpers(lab):
    programs = filter(None, [tools.find("kubectl"), NETREADY])
    search_path = [_HELPERS, *(program.parent for program in programs), os.environ["PATH"]]
    settings = shlex.join(
        [
            f"PATH={':'.join(map(str, search_path))}",
            f"KUBECONFIG={lab.control_plane.kubeconfig}",
            f"KUBECACHEDIR={_HELPERS}/cache",
            "no_proxy=*",
            "NO_PROXY=*",
        ]
    )
    scripts = {
        "enter": f'exec env {settings} "$@"',
        "on": 'node=$1; shift; exec nsenter --net="/run/netns/$node" "$@"',
    }
    _HELPERS.mkdir()
    for name, line in scripts.items():
        (_HELPERS / name).write_text(f"#!/bin/sh\n{line}\n")
        (_HELPERS / name).chmod(0o755)
