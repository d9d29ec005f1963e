"""Gathers the hints for a node that has just been inspected."""

import contextlib
from collections.abc import Callable, Iterable

from netready.cni.setup import read_setup
from netready.host import reads
from netready.host.cache import ReadCache
from netready.host.facts import NOT_RECORDED, Failure
from netready.host.files import Files
from netready.host.live import LiveSource
from netready.host.view import AgentHost
from netready.probes.hints import firewall, flows, ipsec, tc
from netready.probes.hints.flows import Hint
from netready.replay.snapshot import Inspection

_WITH_BPF = {"cilium", "calico-ebpf"}


def gather(seen: Inspection) -> list[Hint]:
    """Whatever goes wrong here costs a hint, never the report."""
    found: dict[str, Hint] = {}
    with contextlib.suppress(Exception):
        for source in _sources(seen):
            with contextlib.suppress(Exception):
                for hint in source():
                    found.setdefault(hint.rule, hint)
    return list(found.values())


def _sources(seen: Inspection) -> list[Callable[[], Iterable[Hint]]]:
    # Files are not read again, as one may hang.
    recorded = ReadCache(None, recorded=lambda key: seen.reads.get(key, Failure(NOT_RECORDED, "")))
    with contextlib.closing(LiveSource(Files(""), Files(""))) as kernel:
        live = ReadCache(kernel)
        for key, value in seen.reads.items():
            if reads.of(key).given:
                recorded.put(key, value)
                live.put(key, value)
        cni = read_setup(AgentHost(recorded), seen.settings)
        host = AgentHost(live)
        needed = list(flows.needed(host, cni))
        links = [link for one in needed if one.leaves_by and (link := host.link(one.leaves_by))]
    pod_links = {link.name for link in links if link.kind in ("vxlan", "ipip") or link.name == cni.bridge}
    uses_bpf = not _WITH_BPF.isdisjoint(seen.findings.cni.profiles)
    if not needed:
        return []
    return [
        lambda: firewall.hints(needed),
        lambda: tc.hints(needed, pod_links, uses_bpf),
        lambda: ipsec.hints(needed),
    ]
