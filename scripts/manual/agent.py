"""What the agent shows: its reasons, its names on a Node, its routes and its metrics."""

import ast
import inspect

from manual.markdown import codes, comment_at, page, table
from netready import names
from netready.daemon import routes
from netready.report import metrics, reasons

_METRIC_MAKERS = ("_gauge", "_single", "_one_of", "_counter")
_REASONS_HEAD = """\
These are the codes that a condition, a probe or a command can give. A warning does not change a condition.
`netready explain node/NAME` adds the evidence, and a remedy with the node's own interfaces and files.

A *link* is a network interface, and the *uplink* is the one with the node's address. A *lease* is the file in
which the IPAM plugin host-local records a pod's address. [How it works](conditions.md#the-parts) explains
*probe*, *peer*, *canary*, *trial* and *ADD*. A name such as cni.binDirs is [a setting](configuration.md)."""


def reasons_page():
    rows = [(f"`{reason.code}`", reason.meaning, reason.remedy) for reason in reasons.table().values()]
    return page(
        "the Reason values in the source",
        "# Reasons",
        _REASONS_HEAD,
        table(("Reason", "Meaning", "What to do"), rows),
    )


def _meaning(constant):
    lines = inspect.getsource(names).splitlines()
    index = next(i for i, line in enumerate(lines) if line.lstrip().startswith(f"{constant} = "))
    return comment_at(lines, index)


def conditions():
    rows = [
        (f"`{condition}`", _meaning(condition.name), f"`{names.PREFIX}{scope}`")
        for scope, of_scope in names.SCOPES.items()
        for condition in of_scope
    ]
    rows += [
        (f"`{names.POD_NETWORK_READY}`", _meaning("POD_NETWORK_READY"), ""),
        (codes(names.FAMILY_READY.values()), _meaning("FAMILY_READY"), ""),
        (f"`{names.NETWORK_PREFIX}NAME`", _meaning("NETWORK_PREFIX"), ""),
    ]
    return table(("Condition", "True means", "Taint while False"), rows)


def labels_and_annotations():
    labels = ["POD_NETWORK_LABEL", "TRIAL_LABEL"]
    annotations = [constant for constant in vars(names) if constant.endswith("_ANNOTATION")]
    rows = [
        (f"`{getattr(names, constant)}`", constant.rpartition("_")[2].lower(), _meaning(constant))
        for constant in (*labels, *annotations)
    ]
    return table(("Name", "Kind", "Meaning"), rows)


def http_routes():
    return table(
        ("Route", "Answer"), [(f"`{route.path}`", route.handler.__doc__) for route in routes.local(None)]
    )


def metric_families():
    """Reads the metrics from their source code, because collecting them needs a running agent."""
    rows = []
    for call in ast.walk(ast.parse(inspect.getsource(metrics._Collector))):
        if isinstance(call, ast.Call) and (maker := getattr(call.func, "id", "")) in _METRIC_MAKERS:
            name, meaning = map(ast.literal_eval, call.args[:2])
            labels = () if maker == "_single" else ast.literal_eval(call.args[2])
            suffix = "_total" if maker == "_counter" else ""
            rows.append((f"`{name}{suffix}`", codes([labels] if maker == "_one_of" else labels), meaning))
    return table(("`netready_...`", "Labels", "Meaning"), sorted(rows))
