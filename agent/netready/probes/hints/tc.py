"""Which tc filter on the pods' traffic path may drop their packets?"""

from collections.abc import Iterator

from netready.model import Json
from netready.probes.hints.flows import Flow, Hint, json_output
from netready.util.commands import joined, on_node, quoted

# The names of Cilium's and Calico's programs start with these.
_CNI_PROGRAM_PREFIXES = ("cil_", "cali", "bpf_netdev", "bpf_host", "bpf_overlay")
# These are the opcode of a classic BPF program that returns a constant, and the constant that drops the
# packet.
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
    # Several programs' filters can share a priority, and a delete command with no handle would remove them
    # all.
    if found["kind"] == "bpf":
        words += ["protocol", found["protocol"], "handle", found["options"]["handle"], "bpf"]
    return on_node("tc filter delete dev" + " {}" * len(words), *words)


def _is_suspect(options: Json, on_pod_link: bool) -> bool:
    """Whether a BPF filter may be a leftover. Monitoring agents attach programs to the uplink, so there only
    a program with a CNI's name is suspect.
    """
    match options.get("bytecode", {}).get("insns"):
        case [{"code": code, "k": verdict}] if code == _RETURN:
            return bool(options.get("direct-action") and verdict == _TC_ACT_SHOT) or _drops(options)
    return bool(options) and (on_pod_link or options.get("bpf_name", "").startswith(_CNI_PROGRAM_PREFIXES))


def _drops(options: Json) -> bool:
    actions = (action for action in options.get("actions", ()) if action.get("kind") == "gact")
    return any(action.get("control_action", {}).get("type") == "drop" for action in actions)
