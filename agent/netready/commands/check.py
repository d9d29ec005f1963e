"""Implements the command `netready check`, with its flags."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from netready import names
from netready.cni.setup import read_setup
from netready.commands.shared import inspection, local_agent
from netready.commands.shared.output import say, show
from netready.host.cache import ReadCache
from netready.host.facts import NOT_RECORDED, Failure, Pending, Unreadable
from netready.host.view import AgentHost, read_of
from netready.model import Json
from netready.replay.snapshot import Inspection, host_of
from netready.report import document, terminal
from netready.report.terminal import BLANK, Line

if TYPE_CHECKING:
    from netready.probes.hints.flows import Hint

DESCRIPTION = (
    "It runs the probes once, and asks this machine's agent what the canary and the trials have seen. "
    "Without credentials, it also takes the agent's results for the probes that need a cluster, and reports "
    "the node as not ready if the agent does. It names what it could not check, which the JSON has under "
    "`leftOut`. As root on the node, it also gives hints, which name a firewall rule, tc filter or IPsec "
    "policy that drops pod traffic. A hint does not change the verdict, and some such rules give no hint. "
    "The JSON has them under `hints`, each with its kind, message, rule and remedy."
)

EXIT_CODES = {True: 0, False: 1, None: 3}
_PROFILES_WITH_BPF = {"cilium", "calico-ebpf"}

add_arguments = inspection.add_arguments


def main(arguments: Namespace) -> int:
    seen = inspection.here_or_stored(arguments)
    judgement = inspection.judged(seen)
    report = document.build(seen.node_name, seen.findings, judgement)
    has_cluster = bool(seen.reads.get(AgentHost.node.key()))
    agent = None if arguments.snapshot else local_agent.report_of(arguments.listen, arguments.node_name)
    if agent and not has_cluster:
        report = _with_the_agents_findings(report, agent)
    report["leftOut"] = list(_left_out(report, has_cluster or bool(agent)))
    lacking = _not_recorded(report) if inspection.is_what_if(arguments) else []
    canaries = [target["address"] for target in (agent or {}).get("canary", ()) if target.get("isPeer")]
    looks_for_hints = not arguments.snapshot and host_of(seen).conventions().has_linux_tools
    hints = _hints(seen, canaries) if looks_for_hints and not os.geteuid() else None
    report["hints"] = hints or []
    if hints is None and looks_for_hints:
        why = "that takes root" if os.geteuid() else "no route to another node's pods was found"
        lacking += [BLANK, Line(0, "No hints ", "quiet", f"the firewall was not read, as {why}")]
    show(report, terminal.lines(report, arguments.verbose) + lacking, arguments.output)
    return EXIT_CODES[report["ready"]]


def _with_the_agents_findings(report: Json, agent: Json) -> Json:
    """Merges in the running agent's results, since only the agent has the cluster and the test pods."""
    probes = {probe["name"]: probe for probe in report["probes"]}
    for theirs in agent["probes"]:
        ours = probes.get(theirs["name"], {}).get("result", "skipped")
        if ours == "skipped" or (theirs["result"] == "fail" and ours != "fail"):
            probes[theirs["name"]] = theirs
    conditions = {condition["type"]: condition for condition in report["conditions"]}
    for theirs in agent["conditions"]:
        ours = conditions.get(theirs["type"], {}).get("status")
        if ours is None or (theirs["status"] == "False" and ours != "False"):
            conditions[theirs["type"]] = theirs
    overall = conditions[names.POD_NETWORK_READY]
    # The agent's Unknown counts only for a condition that this run could not judge itself.
    unknown = (
        conditions[name] for name in names.Condition if conditions.get(name, {}).get("status") == "Unknown"
    )
    if overall["status"] == "True":
        overall = conditions[names.POD_NETWORK_READY] = next(unknown, overall) | {"type": overall["type"]}
    return report | {
        "node": agent["node"],
        "ready": {"True": True, "False": False}.get(overall["status"]),
        "conditions": list(conditions.values()),
        "probes": list(probes.values()),
    }


def _left_out(report: Json, knows_the_cluster: bool) -> Iterator[str]:
    ran = [probe["name"] for probe in report["probes"] if probe["result"] not in ("skipped", "unknown")]
    if not knows_the_cluster:
        yield "what needs the cluster, such as the routes to other nodes"
    if not any(name.startswith("canary/peers") for name in ran):
        yield "whether pods reach other nodes, which takes an agent and its canary"
    if not any(probe["name"] == names.SANDBOX_PROBE for probe in report["probes"]):
        yield "whether a new pod starts, which takes an agent and its trials"


def _not_recorded(report: Json) -> list[Line]:
    """Lists the probes that were skipped because the snapshot lacks the host data that they read.

    A user who tries a new profile on a snapshot must learn that its probes did not run.
    """
    lacking = [probe for probe in report["probes"] if probe["reason"] == NOT_RECORDED]
    lines = [Line(0, "Skipped  ", "unsure", f"{probe['name']}: {probe['message']}") for probe in lacking]
    return terminal.safe([BLANK, *lines] if lines else [])


def _hints(seen: Inspection, canaries: list[str]) -> list[Json] | None:
    """Looks for firewall rules, tc filters and IPsec policies that would drop pod traffic.

    Returns None if it is not known which packets pods need to send.
    """
    found: dict[str, Hint] = {}
    with _warning_on_failure():
        if not (sources := _hint_sources(seen, canaries)):
            return None
        for source in sources:
            with _warning_on_failure():
                for hint in source():
                    found.setdefault(hint.rule, hint)
    return [msgspec.structs.asdict(hint) for hint in found.values()]


@contextlib.contextmanager
def _warning_on_failure() -> Iterator[None]:
    """Turns an error in the firewall checks into a warning.

    Those checks parse the output of tools of any version, and their failure must not cost the user the
    verdict.
    """
    try:
        yield
    except (Pending, Unreadable):
        # The report already names whatever could not be read from the host.
        pass
    except Exception as error:
        say(f"some hints may be missing: {error!r}")


def _hint_sources(seen: Inspection, canaries: list[str]) -> list[Callable[[], Iterable["Hint"]]]:
    # These imports are here because `check --from` also runs on machines that have no netlink.
    from netready.host.linux.files import LinuxFiles
    from netready.host.linux.source import LinuxSource
    from netready.probes.hints import firewall, flows, ipsec, tc

    # Files come from the inspection that has just run, because reading a file again could hang.
    recorded = ReadCache(None, recorded=lambda key: seen.reads.get(key, Failure(NOT_RECORDED, "")))
    with contextlib.closing(LinuxSource(LinuxFiles(""), LinuxFiles(""))) as kernel:
        live = ReadCache(kernel)
        for key, value in seen.reads.items():
            if read_of(key).given:
                recorded.put(key, value)
                live.put(key, value)
        cni = read_setup(AgentHost(recorded), seen.settings)
        host = AgentHost(live)
        needed = list(flows.needed(host, cni, canaries))
        links = [link for flow in needed if flow.leaves_by and (link := host.link(flow.leaves_by))]
    pod_links = {link.name for link in links if link.kind in ("vxlan", "ipip") or link.name == cni.bridge}
    uses_bpf = not _PROFILES_WITH_BPF.isdisjoint(seen.findings.cni.profiles)
    if not needed:
        return []
    return [
        lambda: firewall.hints(needed),
        lambda: tc.hints(needed, pod_links, uses_bpf),
        lambda: ipsec.hints(needed),
    ]
