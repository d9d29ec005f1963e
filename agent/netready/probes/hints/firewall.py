"""Finds the firewall rules that drop pod traffic, and the masquerading chains that nothing jumps to."""

import re
from collections.abc import Iterator

from netready.probes import remedies
from netready.probes.hints import iptables, nftables
from netready.probes.hints.chains import Table, droppers
from netready.probes.hints.flows import Flow, Hint, is_within
from netready.util.commands import joined, on_node, quoted

_ALLOW = (
    "Add a permanent rule that allows this traffic to your firewall's config, such as that of firewalld or "
    "ufw. It must come before the rule that drops the traffic."
)
_LIST = "This command lists the rules in their order."
_MEANWHILE = "Meanwhile, this command allows {}, until the firewall is reloaded."


def hints(packets: list[Flow]) -> Iterator[Hint]:
    saved = [
        table for family in sorted({flow.family for flow in packets}) for table in iptables.tables(family)
    ]
    # nft lists the tables of iptables-nft too, but hides what their extensions do, so the iptables listing is
    # preferred.
    known = {
        ("ip" if 4 in table.families else "ip6", table.name)
        for table in saved
        if table.tool.endswith("-nft") and table.chains
    }
    tables = [*saved, *(table for table in nftables.tables() if (table.nft_family, table.name) not in known)]
    for packet in packets:
        for table, rule in droppers(tables, packet):
            yield Hint(
                "firewall",
                f"the firewall drops {packet.what}",
                f"{table}: {rule}",
                _remedy(table, rule, packet),
            )
    for packet in packets[:1]:
        yield from _lost_masquerade(
            [table for table in saved if packet.family in table.families], packet.source
        )


def _remedy(table: Table, rule: str, packet: Flow) -> str:
    """Writes the remedy for a firewall that drops pod traffic.

    An ACCEPT command is offered only against a chain's DROP policy. An explicit rule is deliberate, and
    bypassing it could open too much.
    """
    if table.tool == "nft":
        return joined(_ALLOW, _LIST, on_node("nft -a list table {} {}", table.nft_family, table.name))
    tool = _tool(table)
    if packet.protocol == "udp":
        matches, allowed = [f"-p udp --dport {packet.port}"], f"UDP port {packet.port} for every address"
    else:
        matches = [f"{side} {packet.pods}" for side in ("-s", "-d") if packet.pods]
        allowed = f"all traffic from and to {packet.pods}"
    if not rule.startswith("-P ") or not matches:
        return joined(_ALLOW, _LIST, remedies.all_of([f"{tool} -S"]))
    accepts = [f"{tool} -A {quoted(rule.split()[1])} {match} -j ACCEPT" for match in matches]
    return joined(_ALLOW, _MEANWHILE.format(allowed), remedies.all_of(accepts))


def _tool(table: Table) -> str:
    """Gives the start of an iptables command for this table, such as `iptables-nft -t filter`."""
    return f"{quoted(table.tool)} -t {quoted(table.name)}"


def _lost_masquerade(tables: list[Table], pod: str | None) -> Iterator[Hint]:
    """Finds a chain that would masquerade the pods' packets, but that no rule jumps to."""
    lost = []
    for table in tables:
        targets = {rule.target for chain in table.chains.values() for rule in chain.rules}
        for name, chain in table.chains.items():
            rules = (rule.text for rule in chain.rules if rule.target in ("MASQUERADE", "SNAT"))
            if any(is_within(pod, cidr) for text in rules for cidr in re.findall(r"(?<!!) -s (\S+)", text)):
                if chain.hook or name in targets:
                    return
                lost.append((table, name))
    for table, name in lost:
        message = "nothing jumps to the chain that masquerades pods, so they may not get out of the cluster"
        jump = remedies.all_of([f"{_tool(table)} -A POSTROUTING -j {quoted(name)}"])
        remedy = joined(
            "Find what empties the POSTROUTING chain. Meanwhile, this command puts the jump back.",
            jump,
        )
        yield Hint("firewall", message, f"{table}: -N {name}", remedy)
