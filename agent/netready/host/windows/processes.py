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
    """Returns the files that containerd was given with --config, or None if no containerd is seen to run."""
    configs, is_running = [], False
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            words = process.cmdline()
            if words and PureWindowsPath(words[0]).stem.lower() == "containerd":
                is_running = True
                # The working directory is read only for a relative path, because Windows may refuse it.
                configs += [
                    path if PureWindowsPath(path).root else str(PureWindowsPath(process.cwd(), path))
                    for word, following in pairwise([*words, ""])
                    if (flag := _CONFIG_FLAG.fullmatch(word)) and (path := flag[1] or following)
                ]
    return configs if is_running else None
