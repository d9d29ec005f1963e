"""Lays out what `explain` has found."""

from collections.abc import Iterator

from netready.model import Json
from netready.report.terminal import BLANK, Line, describe_past, describe_profile
from netready.util.text import listed


def lines(document: Json) -> Iterator[Line]:
    if "workload" in document:
        yield from _workload(document)
        return
    yield from _headline(document)
    for finding in document["findings"]:
        yield BLANK
        yield from _finding(finding)
    for note in document.get("node", {}).get("history", ()):
        yield BLANK
        yield Line(0, "earlier: ", "quiet", describe_past(note))


def _workload(document: Json) -> Iterator[Line]:
    pods = document["pods"]
    text = f"{document['workload']}: {pods['pending']} of its {pods['all']} pods are Pending"
    if not pods["all"]:
        text = f"{document['workload']}: it has no pods; its Events may say why"
    yield Line(0, "", "plain", text)
    for explanation in document["explanations"]:
        yield BLANK
        yield from lines(explanation)


def _headline(document: Json) -> Iterator[Line]:
    if node := document.get("node"):
        if "pod" in document:
            yield Line(0, "", "plain", f"The pod {document['pod']} is already on {node['name']}.")
        yield _state(node)
        if node["since"]:
            yield Line(2, "Since: ", "quiet", node["since"])
    elif document["openNodes"]:
        text = f"{document['pod']}: no taint or label keeps it off {listed(document['openNodes'])}"
        yield Line(0, "PENDING  ", "unsure", text)
        if document["scheduler"]:
            yield Line(2, "The scheduler says: ", "quiet", document["scheduler"])
    else:
        yield Line(0, "PENDING  ", "bad", f"{document['pod']}: it is kept off every node")


def _state(node: Json) -> Line:
    if node["state"] == "ready" and node["suspect"]:
        return Line(0, "SUSPECT  ", "unsure", f"{node['name']}: still ready, but pods are steered away")
    tone = "good" if node["state"] == "ready" else "bad"
    return Line(0, f"{node['state'].upper()}  ", tone, f"{node['name']}: {node['message']}")


def _finding(finding: Json) -> Iterator[Line]:
    if nodes := finding.get("nodes"):
        yield Line(0, f"{finding['subject']} ", "plain", f"keeps it off {len(nodes)}: {listed(nodes)}")
        whose = "" if finding["causes"] else "; this is not netready's doing"
        yield Line(2, "Why:    ", "quiet", finding["message"] + whose)
    else:
        yield Line(0, f"{finding['subject']}: ", "plain", finding["message"])
    if "evidence" in finding:
        since = f", since {finding['since']}" * bool(finding["since"])
        again = f", {finding['times']} times" * (finding["times"] > 1)
        yield Line(2, "Probe:  ", "quiet", finding["probe"] + since + again)
    if evidence := finding.get("evidence"):
        yield Line(2, "Evidence: ", "quiet", ", ".join(f"{key}={value}" for key, value in evidence.items()))
    for cause in finding.get("causes", ())[:3]:
        yield Line(2, "Cause:  ", "bad", f"{cause['reason']} on {cause['nodes']}, such as {cause['example']}")
        yield Line(2, "Remedy: ", "plain", cause["remedy"])
        yield from _profile(cause)
    if finding["remedy"]:
        yield Line(2, "Remedy: ", "plain", finding["remedy"])
    yield from _profile(finding)


def _profile(finding: Json) -> Iterator[Line]:
    if profile := finding.get("profile"):
        yield Line(2, "Profile: ", "quiet", describe_profile(profile))
