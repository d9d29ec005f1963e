"""netready's API for vendors' probes. docs/vendors.md has a worked example."""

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
