"""Chooses the code for the operating system that this process runs on."""

import sys
from collections.abc import Callable

from netready.host.machine import Machine
from netready.util.errors import UserError

if sys.platform == "linux":
    from netready.host.linux.machine import LinuxMachine


def this_machine(root: str, on_change: Callable[[], None], watch: bool) -> Machine:
    if sys.platform == "linux":
        return LinuxMachine(root, on_change, watch)
    raise UserError("only a node can be probed; on this operating system, use a snapshot with --from")
