import argparse
import contextlib
import os
import platform
import re
import sys
from pathlib import Path

from fulllab import prepare
from lab import sandbox, tools

QUICK = ("latency", "pods-lost", "start", "large", "storm", "image")
LONG = ("first-pod", "idle", "soak", "requests", "proof", "herd", "herd-routes", "controller", "lone")
LONG += ("rescue", "faults", "quiet", "blame", "herd-paths", "commands")
NEED_IMAGES = {"pods-lost", "proof", "image", "faults", "rescue"}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(QUICK + LONG)}")
    names = parser.parse_args().names or QUICK
    if unknown := set(names) - {*QUICK, *LONG}:
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    tools.require_system("ip", "bridge", "openssl")
    if "commands" in names:
        tools.require_system("time")
    obstacle = prepare.obstacle()
    if {"proof", "faults", "rescue"}.intersection(names) and obstacle:
        sys.exit(obstacle)
    if NEED_IMAGES.intersection(names) and not obstacle and not sandbox.inside():
        tools.install()
        prepare.prepare()
    tools.install(tools.ESSENTIAL)
    if {"herd", "herd-routes", "herd-paths", "controller", "commands"}.intersection(names):
        tools.install(["kubernetes-helm"])
    sandbox.enter()

    # Only now, as the sandbox has to start with a single thread.
    from bench import (
        blame,
        commands,
        controller,
        faults,
        fleet,
        footprint,
        herd,
        image,
        load,
        lone,
        placement,
        proof,
        quiet,
        rescue,
        returning,
        speed,
    )
    from lab.cluster import Lab

    sys.stdout.reconfigure(line_buffering=True)
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{os.cpu_count()} x {model[1] if model else platform.machine()}, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )
    modules = controller, fleet, footprint, herd, load, lone, placement, quiet, speed
    benchmarks = {name: found for module in modules for name, found in vars(module).items()}
    with_own_labs = {
        module.__name__.removeprefix("bench."): module
        for module in (blame, commands, faults, image, proof, rescue)
    }
    for name in names:
        print(f"\n{name} (load average {os.getloadavg()[0]:.1f})")
        if own_lab := with_own_labs.get(name):
            getattr(own_lab, name)()
            continue
        with contextlib.closing(Lab()) as lab:
            benchmarks[name.replace("-", "_")](lab)
        if name == "pods-lost" and obstacle:
            print(f"  No power cut is measured. {obstacle}")
        elif name == "pods-lost":
            returning.returning()


main()
