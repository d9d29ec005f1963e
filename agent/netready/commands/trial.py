"""Implements the command `netready trial`, with its flags."""

import asyncio
import sys
import time
import uuid
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from netready import names
from netready.commands.shared import cluster, flags
from netready.commands.shared.output import show
from netready.kube.client import MERGE_PATCH, NODES, Api
from netready.kube.errors import ApiError
from netready.model import Json
from netready.policy.node import annotation_of, has_trial_label, is_ready
from netready.profiles.settings import Settings
from netready.proof.reports import Proof, Trial
from netready.report import node_summary, reasons, terminal
from netready.report.node_summary import summary_of
from netready.report.terminal import Line
from netready.util.errors import UserError
from netready.util.text import printable
from netready.util.timetext import span

DESCRIPTION = (
    "You must be allowed to get and patch the Node. It exits 2 if no trial was started: the Node is absent "
    "or not Ready, trials are off, or the agent is old or silent. Progress goes to standard error. The "
    "JSON has node, result, reason, message, remedy, time, canary and overruled."
)

_POLL_SECONDS = 0.5
# A running agent acknowledges a request at once, so this many seconds of silence mean that it is gone.
_ACK_TIMEOUT = 30.0
_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    flags.add_output(parser)
    parser.add_argument("node", type=flags.node_name, metavar="node/NAME")
    parser.add_argument("--timeout", type=flags.duration, default="5m", metavar="TIME", help="default: 5m")


def main(arguments: Namespace) -> int:
    if arguments.timeout < 1:
        raise UserError("--timeout: must be at least 1s")
    return cluster.run(arguments, _trial, writes=True)


async def _trial(api: Api, arguments: Namespace) -> int:
    name, request = arguments.node, str(uuid.uuid4())
    _refuse_if_futile(await cluster.node_named(api, name), await cluster.agent_settings(api, arguments))
    patch = {"metadata": {"annotations": {names.TRIAL_REQUEST_ANNOTATION: request}}}
    await cluster.with_retries(lambda: api.send("PATCH", f"{NODES}/{name}", patch, MERGE_PATCH))
    document = _document(name, *await _follow(api, name, request, arguments.timeout))
    show(document, terminal.safe(_lines(document)), arguments.output)
    return _EXIT_CODES[document["result"]]


def _refuse_if_futile(node: Json, settings: Settings) -> None:
    summary = summary_of(node, settings, time.time())
    if summary.proof is None:
        raise UserError(f"cannot try {summary.name}: {summary.message}")
    if summary.on_windows:
        raise UserError(f"cannot try {summary.name}: a Windows node has no trials")
    if not summary.proof.trials:
        raise UserError(
            f"cannot try {summary.name}: trials are off, or its agent is from before them; "
            "see the chart's trial.enabled"
        )
    if not is_ready(node):
        raise UserError(f"cannot try {summary.name}: the Node is not Ready")


async def _follow(api: Api, name: str, request: str, seconds: float) -> tuple[Trial, Proof]:
    """Shows the trial's progress, and returns how it ended."""
    started, proof = time.monotonic(), Proof()
    seen: Trial | None = None
    heard_at = started
    while time.monotonic() - started < seconds:
        if node := await _read(api, name):
            proof = node_summary.proof_on(node)
            # If somebody has replaced our request with a later request, that trial answers ours too.
            request = annotation_of(node, names.TRIAL_REQUEST_ANNOTATION) or request
            trial = _answer(node, proof, request)
            heard_at = time.monotonic() if trial else heard_at
            if trial and trial.phase in _EXIT_CODES:
                return trial, proof
            if trial and trial != seen:
                seen = trial
                print(printable(f"{name}: {_progress(trial)}"), file=sys.stderr)
            if time.monotonic() - heard_at > _ACK_TIMEOUT:
                seen = None
                break
        await asyncio.sleep(_POLL_SECONDS)
    if not seen:
        raise UserError(f"the agent on {name} has not taken up the request; see whether its pod runs")
    message = f"no result within {span(seconds)}; the trial is still {_progress(seen)}"
    return Trial("inconclusive", seen.cause, message), proof


def _answer(node: Json, proof: Proof, request: str) -> Trial | None:
    if proof.request == request:
        return proof.trial
    # A trial that has failed may keep its pod for a minute, and the Node keeps the trial's label for as long.
    if proof.trial and (proof.trial.phase == "running" or has_trial_label(node)):
        return Trial("waiting", proof.trial.cause, "an earlier trial has to end first")
    return None


async def _read(api: Api, name: str) -> Json | None:
    """Returns the Node, or None while the API server is unavailable, since the trial goes on regardless."""
    try:
        return await cluster.node_named(api, name)
    except ApiError as error:
        if not cluster.is_transient(error):
            raise
        return None


def _progress(trial: Trial) -> str:
    return f"{trial.phase}: {trial.message}" if trial.message else trial.phase


def _document(name: str, trial: Trial, proof: Proof) -> Json:
    return {
        "schemaVersion": 1,
        "node": name,
        "result": trial.phase,
        "reason": trial.reason,
        "message": trial.message,
        "remedy": reasons.remedy_for(trial.reason) if trial.reason else "",
        "time": trial.time,
        "canary": proof.canary,
        "overruled": node_summary.overruled_in(proof),
    }


def _lines(document: Json) -> Iterator[Line]:
    text = ": ".join(filter(None, (document["node"], document["reason"], document["message"])))
    yield Line(0, f"{document['result'].upper()}  ", terminal.TONES[document["result"]], text)
    if document["remedy"]:
        yield Line(2, "Remedy: ", "remedy", document["remedy"])
    for overruled in document["overruled"]:
        yield Line(2, "Overruled: ", "unsure", f"{overruled['probe']}, at {overruled['time']}")
