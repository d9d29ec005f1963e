"""A plugin whose probes misbehave in every way, beside two that do not."""

import ctypes
import os
import subprocess
import time

from netready import Condition, failed, passed, probe

unruly = probe(Condition.KERNEL, interval=0.5, timeout=1)


@unruly
def sleeps(_host):
    time.sleep(1000)


@unruly
def spins(_host):
    os.nice(19)
    while True:
        pass


@probe(Condition.KERNEL)
def raises(_host):
    raise RuntimeError("\x1b[31mboom")


@probe(Condition.KERNEL)
def segfaults(_host):
    ctypes.string_at(0)


@probe(Condition.KERNEL)
def exits(_host):
    os._exit(0)


@probe(Condition.KERNEL)
def returns_true(_host):
    return True


@probe(Condition.IPAM, interval=0.5, timeout=30)
def forks_and_floods(_host):
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
    print("x" * 5_000_000)
    return passed("y" * 1_000_000, blob="z" * 1_000_000)


@probe(Condition.INTERFACES, interval=3600, timeout=30)
async def link(host):
    found = host.link("eth0")
    return passed(host.node().name) if found.mtu == 1500 else failed("OddMTU", "eth0 has an odd MTU")
