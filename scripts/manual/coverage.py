"""What the scenario rows show of each kind of fault, and of each healthy state."""

from integration.fault_kinds import BY_PODS, FAULTS, HEALTHY
from integration.scenarios.table import all_rows
from manual.markdown import codes, table


def covering(number):
    return [row for _, row in all_rows() if number in row.covers]


def evidence(rows):
    return "measured" if any(row.measured for row in rows) else "rebuilt"


def faults():
    def line(number, fault):
        rows = covering(number)
        fails = {row.reason for row in rows if hasattr(row, "reason")}
        warns = {row.warning for row in rows if getattr(row, "warning", None)}
        return number, fault, codes(sorted(fails)), codes(sorted(warns)), evidence(rows)

    head = ("#", "Fault", "Fails with", "Warns with", "Test")
    parts = [f"The probes find {sum(map(len, FAULTS.values()))} kinds of fault."]
    for subject, kinds in FAULTS.items():
        parts += [f"### {subject}", table(head, [line(*kind) for kind in kinds.items()])]
    return "\n\n".join(parts)


def faults_by_pods():
    rows = [(number, fault, finder) for finder, kinds in BY_PODS.items() for number, fault in kinds.items()]
    return table(("#", "Fault", "Found by"), rows)


def healthy_states():
    rows = [(number, state, evidence(covering(number))) for number, state in HEALTHY.items()]
    return table(("#", "State", "Test"), rows)
