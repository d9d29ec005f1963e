"""Finds an IPsec policy that blocks pod traffic, or captures it and has no security association for it."""

import re
from collections.abc import Iterator

from netready.probes import remedies
from netready.probes.hints.flows import Flow, Hint, is_within, output
from netready.util.commands import filled, joined

_SELECTOR_KEYS = ("src", "dst", "proto", "dport", "dev")


def hints(packets: list[Flow]) -> Iterator[Hint]:
    lines = (output("ip", "-oneline", "xfrm", "policy") or "").splitlines()
    policies = [" ".join(line.replace("\\", " ").split()) for line in lines]
    for packet in (flow for flow in packets if flow.hook != "input"):
        covering = [policy for policy in policies if _covers(policy, packet)]
        first = min(covering, key=lambda policy: int(_value(policy, "priority") or 0), default="")
        if _value(first, "action") == "block":
            yield Hint("ipsec", f"an IPsec policy blocks {packet.what}", first, _remedy(first))
        elif " tmpl " in first and "level use" not in first and _lacks_association(first, packet):
            message = f"an IPsec policy with no security association takes {packet.what}"
            yield Hint("ipsec", message, first, _remedy(first))


def _remedy(policy: str) -> str:
    selector = policy.partition(" dir ")[0]
    words = [word for key in _SELECTOR_KEYS if (value := _value(selector, key)) for word in (key, value)]
    deletion = filled("ip xfrm policy delete" + " {}" * len(words) + " dir out", *words)
    # The remedy does not delete the IPsec policy while an IKE daemon listens. The policy may be that
    # daemon's, and without it the traffic would go out unencrypted.
    command = remedies.unless_in_use("ss -Hlun '( sport = :500 or sport = :4500 )'", deletion)
    return joined("Bring that tunnel up. If the policy is a leftover, delete it.", command)


def _value(text: str, key: str) -> str:
    found = re.search(rf"\b{key} (\S+)", text)
    return found[1] if found else ""


def _covers(policy: str, packet: Flow) -> bool:
    selector = policy.partition(" dir ")[0]
    # An IPsec policy that selects by mark, interface id or source port is ignored, because it is not known
    # whether pod traffic matches it.
    if _value(policy, "dir") != "out" or any(_value(policy, key) for key in ("mark", "if_id", "sport")):
        return False
    return bool(
        is_within(packet.source, _value(selector, "src"))
        and is_within(packet.destination, _value(selector, "dst"))
        and _value(selector, "proto") in ("", packet.protocol)
        and _value(selector, "dport") in ("", str(packet.port))
        and _value(selector, "dev") in ("", packet.leaves_by)
    )


def _lacks_association(policy: str, packet: Flow) -> bool:
    template = policy.partition(" tmpl ")[2]
    far_end = _value(template, "dst") if _value(template, "mode") == "tunnel" else packet.destination
    states = output("ip", "-oneline", "xfrm", "state", "list", "nokeys", "dst", far_end or "")
    # While the kernel waits for an IKE daemon to negotiate, it lists a placeholder state whose SPI is zero.
    return states is not None and all("spi 0x00000000" in line for line in states.splitlines())
