"""Holds the reads and events that only Linux has: netlink, inotify, /proc and the table of mounts."""

import importlib
import importlib.util
import sys


def _defer_init(package_name: str) -> None:
    """Lets a package's modules be imported without running its `__init__`.

    The `__init__` runs once somebody asks for one of the names that it defines.
    """
    if package_name in sys.modules or not (spec := importlib.util.find_spec(package_name)):
        return
    package = importlib.util.module_from_spec(spec)

    def attribute(name: str) -> object:
        if importlib.util.find_spec(f"{package_name}.{name}"):
            return importlib.import_module(f"{package_name}.{name}")
        del vars(package)["__getattr__"]
        assert spec
        assert spec.loader
        spec.loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = attribute
    sys.modules[package_name] = package


# pyroute2's `__init__` imports the whole library, which costs 8 MiB on every node. The agent needs only the
# message classes, and a vendor's probe that asks for more still gets it.
_defer_init("pyroute2")
