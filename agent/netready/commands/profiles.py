"""Implements the command `netready profiles`, with its flags."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import msgspec

from netready.commands.shared import inspection
from netready.commands.shared.inspection import here_or_stored
from netready.commands.shared.output import show
from netready.engine import explaining
from netready.engine.explaining import ProbeAccount, ProfileAccount
from netready.engine.stand_ins import is_stand_in
from netready.model import Json, Result
from netready.probes.registry import kind_of
from netready.replay import snapshot
from netready.replay.snapshot import Inspection
from netready.report import terminal
from netready.report.terminal import BLANK, TONES, Line
from netready.util import yamlfile
from netready.util.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    inspection.add_arguments(parser)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="only these profiles, with all of their probes"
    )


def main(arguments: Namespace) -> int:
    seen = here_or_stored(arguments)
    plan = snapshot.plan_of(seen)
    known = [profile.name for profile in plan.context.known_profiles if not is_stand_in(profile)]
    for name in arguments.names:
        if name not in known:
            raise UserError(f"no profile is named {name}; {yamlfile.suggestion(name, known)}")
    accounts = [explaining.of_profile(plan, name) for name in dict.fromkeys(arguments.names or known)]
    document = {
        "schemaVersion": 1,
        "node": seen.node_name,
        "profiles": [
            _profile(account, seen) for account in sorted(accounts, key=lambda account: not account.applies)
        ],
        "problems": msgspec.to_builtins(seen.findings.problems),
    }
    lines = _lines(document, every_probe=arguments.verbose or bool(arguments.names))
    show(document, terminal.safe(lines), arguments.output)
    return 0


def _profile(account: ProfileAccount, seen: Inspection) -> Json:
    loaded = [(drop_in.source, drop_in.profile) for drop_in in seen.drop_ins if drop_in.profile]
    own = [
        (source, profile)
        for source, profile in loaded
        if profile.name == account.name and not profile.extends
    ]
    results = {outcome.name: outcome.result for outcome in seen.findings.outcomes}
    return {
        "name": account.name,
        "source": own[-1][0] if own else "built in",
        "version": own[-1][1].version if own else None,
        "docs": own[-1][1].docs if own else None,
        "extendedBy": [source for source, profile in loaded if profile.extends == account.name],
        "applies": account.applies,
        "why": account.why,
        "probes": [
            _probe(probe, results.get(probe.name) if probe.runs else None) for probe in account.probes
        ],
    }


def _probe(account: ProbeAccount, result: Result | None) -> Json:
    probe = account.probe
    written = dict(zip(probe.__struct_fields__, probe.__struct_encode_fields__, strict=True))
    return {
        "name": account.name,
        "kind": written[kind_of(probe).key],
        "condition": probe.condition,
        "runs": account.runs,
        "why": account.why,
        "result": result and result.grade.value,
        "message": result and result.message,
    }


def _lines(document: Json, every_probe: bool) -> Iterator[Line]:
    for problem in document["problems"]:
        yield Line(0, "Problem  ", "bad", problem["message"])
    for profile in document["profiles"]:
        origin = ", ".join(filter(None, (profile["version"], profile["source"], profile["docs"])))
        origin += "".join(f", extended by {source}" for source in profile["extendedBy"])
        label, tone = ("applies  ", "good") if profile["applies"] else ("no       ", "quiet")
        yield Line(0, label, tone, f"{profile['name']} ({origin}): {profile['why']}")
        if profile["applies"] or every_probe:
            yield from (_probe_line(probe, profile["applies"]) for probe in profile["probes"])
            yield BLANK


def _probe_line(probe: Json, applies: bool) -> Line:
    named = f"{probe['name']} ({probe['kind']}, {probe['condition']})"
    if not probe["result"]:
        return Line(2, "not run  ", "quiet", f"{named}: {probe['why']}" if applies else named)
    why = probe["message"] if probe["result"] == "skipped" else probe["why"]
    return Line(2, f"{probe['result']:<9}", TONES[probe["result"]], f"{named}: {why}" if why else named)
