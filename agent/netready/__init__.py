"""netready's API for vendors' probes. docs/vendors.md has a worked example."""

import importlib
from typing import TYPE_CHECKING

from netready.version import __version__

__all__ = [
    "Address",
    "CniConfig",
    "Condition",
    "FileInfo",
    "Grade",
    "Hop",
    "Host",
    "Link",
    "Neighbour",
    "Node",
    "Probe",
    "Result",
    "Route",
    "Rule",
    "Unreadable",
    "__version__",
    "failed",
    "passed",
    "probe",
    "skipped",
    "unknown",
    "warned",
]

# Every process of netready's runs this file, so a name is imported only once somebody asks for it.
if TYPE_CHECKING:
    from netready.host.facts import (
        Address,
        CniConfig,
        FileInfo,
        Hop,
        Link,
        Neighbour,
        Route,
        Rule,
        Unreadable,
    )
    from netready.host.view import Host
    from netready.model import Grade, Node, Result, failed, passed, skipped, unknown, warned
    from netready.names import Condition
    from netready.profiles.plugin_api import Probe, probe
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        homes = ("host.facts", "host.view", "model", "names", "profiles.plugin_api")
        modules = (vars(importlib.import_module(f"netready.{home}")) for home in homes)
        return next(names[name] for names in modules if name in names)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
