"""Runs the agent's own engine and policy on a described node."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from netready.cases.source import DescribedNode
from netready.config.settings import Settings
from netready.engine.catalog import Catalog, DropIn
from netready.engine.plan import Plan
from netready.engine.runner import Engine
from netready.host import reads
from netready.host.memory import Memory
from netready.host.view import AgentHost
from netready.model import Findings
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now

# A case with `lasting` begins where the last one ended, or this long after one without.
_LATER = 86400.0


@dataclass(frozen=True)
class Seen:
    """What an agent has found, and what it takes along to its next look."""

    plan: Plan
    findings: Findings
    judgement: Judgement
    memory: Memory
    at: float = 0.0


def look(
    node: DescribedNode,
    settings: Settings,
    drop_ins: Sequence[DropIn],
    before: Seen | None = None,
    lasting: float | None = None,
) -> Seen:
    """Without `lasting`, conditions follow the probes at once, as they do in `netready check`."""
    settings = settings.for_labels(node.node.labels if node.node else {})
    cache = node.cache()
    cache.put(reads.MEMORY.key(), before.memory if before else Memory())
    engine = Engine(cache, lambda _: settings, Catalog(fixed=drop_ins))
    findings, plan = engine.evaluate(), engine.plan()
    memory = AgentHost(cache).memory()
    if before is None or lasting is None:
        return Seen(plan, findings, judge(Judgement(), findings, settings, Now(0, 0)), memory)
    judgement, changed_at = before.judgement, before.at or _LATER
    for moment in (changed_at, changed_at + lasting):
        # A live agent runs a slow probe again before its failure counts.
        findings = replace(findings, ran_at={one.name: moment for one in findings.outcomes})
        judgement = judge(judgement, findings, settings, Now(moment, moment))
    return Seen(plan, findings, judgement, memory, changed_at + lasting)
