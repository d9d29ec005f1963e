"""Reads what the running system says of its boot, of this process and of containerd."""

import contextlib
import re
import time
import winreg
from itertools import pairwise
from pathlib import PureWindowsPath

import psutil

_BOOT_KEY = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
# containerd takes its config file as -c or --config, and Go accepts either with one dash or two.
_CONFIG_FLAG = re.compile(r"--?c(?:onfig)?(?:=(.+))?")


def boot_id() -> str:
    """Returns Windows' count of its boots, or failing that the boot time, which moves with the clock."""
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _BOOT_KEY) as key:
            return str(winreg.QueryValueEx(key, "bootid")[0])
    except OSError:
        return f"minute-{psutil.boot_time() // 60:.0f}"


def process_age() -> float:
    return time.time() - psutil.Process().create_time()


def containerd_configs() -> list[str] | None:
    """Returns the --config arguments of all containerd processes, or None if no containerd is seen to run."""
    command_lines = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            words = process.cmdline()
            if words and PureWindowsPath(words[0]).stem.lower() == "containerd":
                command_lines.append(words)
    configs = [
        flag[1] or following
        for words in command_lines
        for word, following in pairwise([*words, ""])
        if (flag := _CONFIG_FLAG.fullmatch(word))
    ]
    return configs if command_lines else None
