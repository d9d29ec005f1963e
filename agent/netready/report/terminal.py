"""Lays a report out as lines of text, for a terminal or for curl."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from netready import names
from netready.model import PREREQUISITE_FAILED, Json
from netready.util import commands
from netready.util.text import plural, printable
from netready.util.timetext import span


class Line(NamedTuple):
    """A label and the text beside it.

    `tone` sets the style: good, bad, unsure, quiet, plain, remedy (whose text may hold commands) or command.
    """

    indent: int
    label: str
    tone: str
    text: str


TONES = {
    "True": "good",
    "False": "bad",
    "Unknown": "unsure",
    "pass": "good",
    "fail": "bad",
    "warn": "unsure",
    "unknown": "unsure",
    "skipped": "quiet",
    "passed": "good",
    "failed": "bad",
    "inconclusive": "unsure",
}
_HEADLINES = {True: ("READY", "good"), False: ("NOT READY", "bad"), None: ("UNKNOWN", "unsure")}
BLANK = Line(0, "", "plain", "")
_TRANSITIONS_SHOWN = 8


def lines(report: Json, verbose: bool = False) -> list[Line]:
    parts = (_headline(report), _hints(report), _conditions(report, verbose), _agent(report), _past(report))
    return safe(line for part in parts for line in part)


def safe(laid_out: Iterable[Line]) -> list[Line]:
    """Escapes control characters, so that text from a node or a cluster cannot drive the terminal."""
    apart = (part for line in laid_out for part in _commands_apart(line))
    return [line._replace(label=printable(line.label), text=printable(line.text, 2048)) for line in apart]


def _commands_apart(line: Line) -> Iterator[Line]:
    """Splits a remedy so that each of its commands has a line to itself, and can be copied whole."""
    if line.tone != "remedy" or not commands.commands_in(line.text):
        yield line
        return
    for part in commands.parts(commands.shortened(line.text)):
        yield line._replace(text=part.place or part.text)
        line = line._replace(label=" " * len(line.label))
        if part.place:
            yield Line(line.indent + len(line.label) + 2, "", "command", part.text)


def plain(laid_out: Iterable[Line]) -> str:
    return "".join(f"{' ' * line.indent}{line.label}{line.text}".rstrip() + "\n" for line in laid_out)


def _headline(report: Json) -> Iterator[Line]:
    word, tone = _HEADLINES[report["ready"]]
    message = _summary({condition["type"]: condition for condition in report["conditions"]})
    left_out = report.get("leftOut", ())
    if report["ready"] and left_out:
        message = "nothing that was checked fails"
    yield Line(0, f"{word}  ", tone, f"{report['node'] or 'this machine'}: {message}")
    for what in left_out:
        yield _field("Left out", what, "unsure")
    yield BLANK
    cni = report["cni"]
    runtime = f"{cni['runtime']} {cni['runtimeVersion']}".strip()
    yield _field("Config", f"{cni['configFile'] or 'none'} ({runtime or 'runtime not known'})")
    if cni["shadowed"]:
        yield _field("Shadows", ", ".join(cni["shadowed"]))
    if cni["plugins"]:
        yield _field(
            "Plugins", f"{', '.join(cni['plugins'])} (profiles: {', '.join(cni['profiles']) or 'generic'})"
        )
    for problem in report["problems"]:
        yield _field("Problem", problem["message"], "bad")
    yield BLANK


def _summary(conditions: dict[str, Json]) -> str:
    """Returns the message for the report's headline.

    PodNetworkReady stays False for a while after a repair, with the old fault as its message. The headline
    then says that the node is recovering.
    """
    if not (overall := conditions.get(names.POD_NETWORK_READY)):
        return "no verdict yet"
    core = [conditions[name] for name in names.Condition if name in conditions]
    unmet = [condition for condition in core if condition["status"] != "True"]
    recovering = [condition for condition in unmet if condition.get("changing", {}).get("to") == "True"]
    if not any(condition["reason"] == overall["reason"] for condition in recovering):
        return str(overall["message"])
    if lasting := [condition for condition in unmet if condition not in recovering]:
        first = min(lasting, key=lambda condition: condition["status"] != "False")
        return f"{first['message']}; recovering from {overall['reason']}"
    if falling := next((one for one in core if one["status"] == "True" and "changing" in one), None):
        to = falling["changing"]["to"]
        return f"recovering from {overall['reason']}, but {falling['type']} is about to turn {to}"
    wait = span(max(condition["changing"]["inSeconds"] for condition in recovering))
    return f"recovering from {overall['reason']}; no probe fails now, and the node turns ready in {wait}"


def _conditions(report: Json, verbose: bool) -> Iterator[Line]:
    judged = {
        condition["type"]: condition
        for condition in report["conditions"]
        if condition["type"] != names.POD_NETWORK_READY
    }
    for name in dict.fromkeys([*judged, *(probe["condition"] for probe in report["probes"])]):
        condition = judged.get(name, {})
        status, changing = condition.get("status", "-"), condition.get("changing")
        note = f"  (turns {changing['to']} in {span(changing['inSeconds'])})" if changing else ""
        yield Line(
            0, f"{status:<9}", TONES.get(status, "quiet"), name + (note if condition else "  (not judged)")
        )
        said = set()
        for probe in (probe for probe in report["probes"] if probe["condition"] == name):
            noteworthy = probe["result"] in ("fail", "warn", "unknown") or probe["reason"] == "NotMounted"
            if verbose or (noteworthy and probe["message"] not in said):
                said.add(probe["message"])
                yield from _probe(probe)


def _probe(probe: Json) -> Iterator[Line]:
    result = probe["result"]
    if result in ("pass", "skipped") or probe["reason"] == PREREQUISITE_FAILED:
        text = f"waits for {probe['blockedBy']}" if "blockedBy" in probe else probe["message"]
        yield Line(2, f"{result:<9}", TONES[result], f"{probe['name']}: {text}")
        return
    yield Line(2, f"{result:<9}", TONES[result], f"{probe['name']} ({probe['reason']}): {probe['message']}")
    if probe["evidence"]:
        shown = (
            f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in probe["evidence"].items()
        )
        yield Line(11, "Evidence: ", "quiet", ", ".join(shown))
    if probe["remedy"]:
        yield Line(11, "Remedy:   ", "remedy", probe["remedy"])
    if profile := probe.get("profile"):
        yield Line(11, "Profile:  ", "quiet", describe_profile(profile))


def describe_profile(profile: Json) -> str:
    return ", see ".join(filter(None, (f"{profile['name']} {profile['version']}".strip(), profile["docs"])))


def _hints(report: Json) -> Iterator[Line]:
    for hint in report.get("hints", ()):
        yield _field("Hint", hint["message"], "unsure")
        yield Line(11, "Rule:     ", "quiet", hint["rule"])
        yield Line(11, "Remedy:   ", "remedy", hint["remedy"])
        yield BLANK


def _agent(report: Json) -> Iterator[Line]:
    if "publishing" not in report:
        return
    yield BLANK
    for target in report["canary"]:
        trip = "" if target["roundTripMs"] is None else f", {target['roundTripMs']:.2f} ms"
        text = f"{target['name']} ({target['address']}): {target['result']}{trip}"
        yield _field("Canary", text, "good" if target["result"] == "ok" else "bad")
    if trial := report.get("trial"):
        text = f"{trial['phase']} at {trial['time']}" + f": {trial['message']}" * bool(trial["message"])
        text += f" (why it was started: {trial['cause']})"
        yield _field("Trial", text, TONES.get(trial["phase"], "unsure"))
    for overruled in report.get("overruled", ()):
        yield _field("Trial", f"overruled the probe {overruled['probe']} at {overruled['time']}", "unsure")
    for taint in report["taints"]:
        yield _field("Taint", _describe_taint(taint), "bad" if taint["state"] == "present" else "unsure")
    if not report["taints"]:
        yield _field("Taints", "none")
    if report["overrideUntil"]:
        yield _field("Override", f"no taints until {report['overrideUntil']}", "unsure")
    publishing = report["publishing"]
    yield _field(
        "API",
        f"{publishing['state']}: {publishing['error'] or publishing['server']}",
        "bad" if publishing["error"] else "quiet",
    )


def _past(report: Json) -> Iterator[Line]:
    for note in report.get("history", ()):
        yield _field("Earlier", describe_past(note))
    if transitions := report.get("transitions", [])[-_TRANSITIONS_SHOWN:]:
        yield BLANK
    for transition in transitions:
        why = f" ({transition['reason']})" if transition["reason"] else ""
        yield Line(0, f"{transition['time']}  ", "quiet", f"{transition['name']} {transition['to']}{why}")


def describe_past(note: Json) -> str:
    when = f"from {note['since']} to {note['until']}"
    if not note["lasted"]:
        when = f"{note['times']} {plural('time', note['times'])} {when}, never long enough to count"
    return f"{note['probe']} failed ({note['reason']}) {when}: {note['message']}"


def _describe_taint(taint: Json) -> str:
    why = {"held back": " by the fleet budget", "refused": " by admission control"}
    text = f"{taint['key']}: {taint['state']}{why.get(taint['state'], '')}"
    for key, verb in (("addsInSeconds", "added"), ("liftsInSeconds", "lifted")):
        if key in taint:
            text += f", to be {verb} in {span(taint[key])}"
    return text


def _field(name: str, text: str, tone: str = "quiet") -> Line:
    return Line(0, f"{name:<9}", tone, text)
