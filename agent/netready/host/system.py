"""Chooses the code for the operating system that this process runs on."""

import sys
from collections.abc import Callable

from netready.host.machine import Machine
from netready.util.errors import UserError

if sys.platform == "linux":
    from netready.host.linux.machine import LinuxMachine
elif sys.platform == "win32":
    from netready.host.windows.machine import WindowsMachine


def this_machine(root: str, on_change: Callable[[], None], watch: bool) -> Machine:
    if sys.platform == "linux":
        return LinuxMachine(root, on_change, watch)
    if sys.platform == "win32":
        return WindowsMachine(root, on_change, watch)
    raise UserError("only Linux and Windows nodes can be probed; here, use a snapshot with --from")
