"""The steps of secondary networks: those written out, and those that follow from an attachment's config."""

from collections.abc import Iterator
from functools import partial

from netready.engine.step import Step, steps_of
from netready.probes import attachments
from netready.probes.context import Context


def steps(context: Context) -> Iterator[Step]:
    node = context.host.node()
    for network in context.settings.networks:
        if not network.node_selector.items() <= (node.labels if node else {}).items():
            continue
        owner = f"network.{network.name}"
        for probe in network.probes:
            yield from steps_of(context, owner, probe, condition=network.key)
        written = {probe.name for probe in network.probes}
        for name, check in attachments.CHECKS.items() if network.attachment else ():
            if name not in written:
                requires = () if name == "attachment" else (f"{owner}/attachment",)
                run, of_daemon = partial(check, context, network), name in ("dhcp", "functions")
                yield Step(
                    f"{owner}/{name}",
                    f"{owner}/{name}",
                    network.key,
                    run,
                    None,
                    requires,
                    of_daemon,
                    opaque=name == "dhcp",
                )
