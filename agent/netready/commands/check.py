"""Implements the command `netready check`, with its flags."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator

import msgspec

from netready.cni.setup import read_setup
from netready.commands.shared import inspection
from netready.commands.shared.output import say, show
from netready.host.cache import ReadCache
from netready.host.facts import NOT_RECORDED, Failure, Pending, Unreadable
from netready.host.view import AgentHost, read_of
from netready.model import Json
from netready.probes.hints import firewall, flows, ipsec, tc
from netready.probes.hints.flows import Hint
from netready.replay.snapshot import Inspection
from netready.report import document, terminal
from netready.report.terminal import BLANK, Line

DESCRIPTION = (
    "Without credentials it skips what needs a cluster. With them, it asks the node's agent what the "
    "canary and the trials have seen. As root on the node it also gives hints, which name a firewall rule, "
    "tc filter or IPsec policy that drops pod traffic. A hint never changes the verdict, and its absence "
    "proves nothing. The JSON has them under `hints`: kind, message, rule and remedy."
)

EXIT_CODES = {True: 0, False: 1, None: 3}
_PROFILES_WITH_BPF = {"cilium", "calico-ebpf"}

add_arguments = inspection.add_arguments


def main(arguments: Namespace) -> int:
    seen = inspection.here_or_stored(arguments)
    judgement = inspection.judged(seen)
    report = document.build(seen.node_name, seen.findings, judgement)
    report["hints"] = [] if arguments.snapshot or os.geteuid() else _hints(seen)
    lacking = _not_recorded(report) if inspection.is_what_if(arguments) else []
    show(report, terminal.lines(report, arguments.verbose) + lacking, arguments.output)
    return EXIT_CODES[judgement.ready]


def _not_recorded(report: Json) -> list[Line]:
    """Lists the probes that need a read which the snapshot lacks.

    They may be those that the user is testing.
    """
    lacking = [probe for probe in report["probes"] if probe["reason"] == NOT_RECORDED]
    lines = [Line(0, "Skipped  ", "unsure", f"{probe['name']}: {probe['message']}") for probe in lacking]
    return terminal.safe([BLANK, *lines] if lines else [])


def _hints(seen: Inspection) -> list[Json]:
    found: dict[str, Hint] = {}
    with _warning_on_failure():
        for source in _hint_sources(seen):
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


def _hint_sources(seen: Inspection) -> list[Callable[[], Iterable[Hint]]]:
    # These imports are here because `check --from` also runs on machines that have no netlink.
    from netready.host.files import Files
    from netready.host.live import LiveSource

    # Files come from the inspection that has just run, because reading a file again could hang.
    recorded = ReadCache(None, recorded=lambda key: seen.reads.get(key, Failure(NOT_RECORDED, "")))
    with contextlib.closing(LiveSource(Files(""), Files(""))) as kernel:
        live = ReadCache(kernel)
        for key, value in seen.reads.items():
            if read_of(key).given:
                recorded.put(key, value)
                live.put(key, value)
        cni = read_setup(AgentHost(recorded), seen.settings)
        host = AgentHost(live)
        needed = list(flows.needed(host, cni))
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
