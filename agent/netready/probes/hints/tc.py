"""Which tc filter on the pods' traffic path may drop their packets?"""

from collections.abc import Iterator

from netready.model import Json
from netready.probes.hints.flows import Flow, Hint, json_output
from netready.util.commands import joined, on_node, quoted

# The names of Cilium's and Calico's eBPF programs start with these prefixes.
_CNI_PROGRAM_PREFIXES = ("cil_", "cali", "bpf_netdev", "bpf_host", "bpf_overlay")
# A classic BPF filter drops every packet if its only instruction is "return" (opcode 6) with the value
# TC_ACT_SHOT (2).
_RETURN, _TC_ACT_SHOT = 6, 2


def hints(packets: list[Flow], pod_links: set[str], cni_uses_bpf: bool) -> Iterator[Hint]:
    links = {link for packet in packets for link in (packet.arrives_on, packet.leaves_by) if link}
    for link, side in ((link, side) for link in sorted(links) for side in ("ingress", "egress")):
        for found in json_output("tc", "filter", "show", "dev", link, side) or ():
            options = found.get("options", {})
            is_foreign = (
                found["kind"] == "bpf" and not cni_uses_bpf and _is_suspect(options, link in pod_links)
            )
            if is_foreign or (found["kind"] == "matchall" and _drops(options)):
                place = f"dev {quoted(link)} {side} pref {found['pref']}"
                yield Hint(
                    "tc",
                    f"a filter on {link}, which is not the CNI's, may drop pod traffic",
                    f"{place} {found['kind']} {options.get('bpf_name', '')}".strip(),
                    joined("If it is a leftover, delete it.", _deletion(link, side, found)),
                )


def _deletion(link: str, side: str, found: Json) -> str:
    words = [link, side, "pref", found["pref"]]
    # Several BPF filters can share a priority, and `tc filter delete` with no handle would remove them all.
    if found["kind"] == "bpf":
        words += ["protocol", found["protocol"], "handle", found["options"]["handle"], "bpf"]
    return on_node("tc filter delete dev" + " {}" * len(words), *words)


def _is_suspect(options: Json, on_pod_link: bool) -> bool:
    """Whether a tc BPF filter drops everything, or may have been left behind by an earlier CNI.

    Monitoring agents attach programs to the uplink, so there only a program with a CNI's name is suspect.
    """
    match options.get("bytecode", {}).get("insns"):
        case [{"code": code, "k": verdict}] if code == _RETURN:
            return bool(options.get("direct-action") and verdict == _TC_ACT_SHOT) or _drops(options)
    return bool(options) and (on_pod_link or options.get("bpf_name", "").startswith(_CNI_PROGRAM_PREFIXES))


def _drops(options: Json) -> bool:
    actions = (action for action in options.get("actions", ()) if action.get("kind") == "gact")
    return any(action.get("control_action", {}).get("type") == "drop" for action in actions)
