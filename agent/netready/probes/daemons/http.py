"""What does a daemon say at its health URL?"""

import contextlib
import json
import math
import re
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field

from netready.host.facts import TIMED_OUT, Reply
from netready.model import Grade, Reason, Result, is_address, passed, skipped
from netready.probes.context import Context, Done
from netready.probes.daemons import sockets
from netready.probes.daemons.sockets import DAEMON_NOT_READY, DAEMON_UNREACHABLE, SEE_DAEMON
from netready.probes.general import CREDENTIALS_UNUSABLE
from netready.probes.kind import Kind
from netready.profiles import flaws, template
from netready.profiles.values import Number, Patterns, Section, Text, check_path, each, fits, is_literal
from netready.util.secrets import bare_url
from netready.util.text import path_steps, shortened

_FACT_AS_HOST = re.compile(r"(\w+://)(\$\{[^{}]*\})")

LIMIT_REACHED = Reason("LimitReached", "The CNI's daemon reports that its pool is used up.", SEE_DAEMON)
ANSWER_TOO_LARGE = Reason(
    "AnswerTooLarge",
    "A daemon's answer is longer than the 256 KiB that are read of it.",
    "Have the probe ask for something shorter.",
)


class HttpProbe(Section, frozen=True):
    """A GET answers with a status below 400, and with what the keys ask for. No redirect is followed."""

    url: Annotated[
        Text,
        Meta(
            description="The URL. Its host must be this node, or be listed in the operator's "
            "`probes.allowTargets`."
        ),
    ]
    socket: Annotated[
        Text | None,
        Meta(description="The host's path of a unix socket to send the request through, without TLS."),
    ] = None
    status: Annotated[
        Number | tuple[Number, ...] | None,
        Meta(description="The status that it must have, or a list of them, in place of any below 400."),
    ] = None
    contains: Annotated[Text | None, Meta(description="Text that the body must hold.")] = None
    json: Annotated[
        dict[str, Patterns],
        Meta(
            description='The answer is JSON with these values, by path: `{ready: true, "peers[0].state": '
            '[up, idle]}`. Values may use `*`, `?` and facts. A list means any of them, `"*"` '
            'set, and `""` not set.'
        ),
    ] = field(default_factory=dict)
    headers: Annotated[dict[str, str], Meta(description="Headers to send.")] = field(default_factory=dict)
    ca_file: sockets.CaFile = None
    server_name: Annotated[
        Text | None,
        Meta(
            description="The name that the server's certificate must have, if it is not the host that is "
            "asked."
        ),
    ] = None
    insecure: Annotated[bool, Meta(description="The server's certificate is not checked.")] = False
    token_file: sockets.TokenFile = None
    below: Annotated[
        tuple[Text | int, Text | int] | None,
        Meta(
            description="Two numbers, facts, or paths in a JSON answer, where `a|b` means either. The "
            "first must be below the second, and nothing else is judged. Without both, the "
            "probe is skipped."
        ),
    ] = None
    if_never_seen: sockets.IfNeverSeenKey = "fail"

    def __post_init__(self) -> None:
        check_path("socket", self.socket)
        if is_literal(self.url):
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(f"url: {bare_url(self.url)!r} must look like http://127.0.0.1:9000/ready")
        sockets.check_credentials(self.ca_file, self.token_file, self.insecure)
        if (self.ca_file or self.server_name) and (self.socket or self.url.lower().startswith("http:")):
            raise ValueError("url: caFile and serverName need an https URL, and no socket")
        if self.token_file and "authorization" in map(str.lower, self.headers):
            raise ValueError("tokenFile: give this or the header Authorization, not both")
        if self.json and self.below:
            raise ValueError("json: give json or below, and a second probe for the other")
        for path, patterns in self.json.items():
            if not template.is_path(path) or patterns == ():
                raise ValueError(f"json: {path!r} must be a path such as status.peers[0].state, with a value")

    def flaw(self) -> str:
        if self.below and isinstance(self.below[0], int) and isinstance(self.below[1], int):
            return "below: compares two fixed numbers" if self.below[0] >= self.below[1] else ""
        wrong = [flaws.of_number("status", status, 100, 999) for status in each(self.status or None)]
        return wrong[0] if wrong and all(wrong) else flaws.of_one_file("socket", self.socket)


def http(context: Context, probe: HttpProbe) -> Result:
    url, path = _url(context, probe.url), context.expand(probe.socket or "")
    context.handled.note_arguments([url])
    parts = urlsplit(url)
    if not path:
        sockets.require_allowed(context, parts.hostname or "", probe.if_never_seen)
    headers = {name: context.expand(value) for name, value in probe.headers.items()}
    context.handled.note_variables(headers)
    credentials = sockets.credentials_of(context, probe.ca_file, probe.token_file, probe.server_name)
    reply = context.host.http(url, path, headers, probe.insecure, context.timeout, context.pace, credentials)
    name = f"{parts.path} on {path}" if path else bare_url(url)
    statuses = [number for status in each(probe.status) if (number := context.number(status))]
    if credentials.token_file and reply.status in (401, 403) and reply.status not in statuses:
        message = f"{name} refuses the token in {credentials.token_file}, with status {reply.status}"
        return CREDENTIALS_UNUSABLE.unknown(message, url=name)
    if probe.below:
        return _compare(context, name, reply, *probe.below)
    result = _judge_reply(context, probe, name, reply, statuses)
    # A 5xx status is the daemon saying "not ready", and fails whatever `ifNeverSeen` says. Any other bad
    # answer may come from another program on that port.
    if result.grade is Grade.FAIL and reply.status >= 500:
        return result
    return sockets.by_history(context, name, probe.if_never_seen, result, reply.error == TIMED_OUT)


def _judge_reply(context: Context, probe: HttpProbe, name: str, reply: Reply, statuses: list[int]) -> Result:
    def not_ready(message: str, said: str = reply.body, **more: str) -> Result:
        # The body is left out when a token was sent. A daemon may echo the token, and the probe never sees
        # the token's value, so it could not redact it.
        shown = {} if probe.token_file else {"body": shortened(said, 200)}
        return DAEMON_NOT_READY.failed(message, url=name, status=reply.status, **more, **shown)

    if reply.error:
        return DAEMON_UNREACHABLE.failed(f"nothing answers at {name}: {reply.error}", url=name)
    if not (reply.status in statuses if statuses else reply.ok):
        return not_ready(f"{name} answers with status {reply.status}")
    wanted = context.expand(probe.contains or "")
    if reply.truncated and (probe.json or wanted not in reply.body):
        return ANSWER_TOO_LARGE.unknown(f"the answer of {name} is too long to be judged", url=name)
    if wanted not in reply.body:
        return not_ready(f"the answer of {name} does not hold {wanted!r}")
    try:
        document = json.loads(reply.body.removeprefix("\ufeff")) if probe.json else None
    except (ValueError, RecursionError):
        return not_ready(f"the answer of {name} is not JSON")
    for path, patterns in probe.json.items():
        value, allowed = template.descend(document, path_steps(path)), context.patterns(patterns)
        if not value and "" not in allowed:
            return not_ready(f"the answer of {name} has no {path}")
        if not fits(value, allowed):
            expected = " or ".join(pattern or "empty" for pattern in allowed)
            # A JSON answer with the expected field must come from the daemon itself, so a wrong value fails
            # whatever `ifNeverSeen` says.
            raise Done(not_ready(f"{path} is not {expected} at {name}", f"{path}: {value}", field=path))
    return passed(f"{name} answers")


def _url(context: Context, text: str) -> str:
    """Expands the facts in a URL, and puts the host in brackets if a fact makes it an IPv6 address."""
    if (host := _FACT_AS_HOST.match(text)) and ":" in (ip := context.expand(host[2])) and is_address(ip):
        text = f"{host[1]}[{host[2]}]{text[host.end() :]}"
    return context.expand(text)


def _compare(context: Context, name: str, reply: Reply, *sources: str | int) -> Result:
    first, second = (source if is_literal(str(source)) else context.number(source) for source in sources)
    low, high = _figure(reply, first), _figure(reply, second)
    if not low or not high:
        return skipped(f"{name} does not give {first} and {second}")
    (used, count), (total, limit) = low, high
    figures = {used: count, total: limit}
    if count < limit:
        return passed(f"{used} is below {total} at {name}", figures=figures)
    said = f"{total} is not above {used}" if isinstance(first, int) else f"{used} has reached {total}"
    return LIMIT_REACHED.failed(f"{said} at {name}", figures=figures)


def _figure(reply: Reply, source: str | int | None) -> tuple[str, float] | None:
    if isinstance(source, int):
        return str(source), source
    for path in source.split("|") if source else ():
        with contextlib.suppress(ValueError):
            if math.isfinite(figure := float(template.descend(reply.body, path_steps(path)))):
                return path, figure
    return None


KINDS = [
    Kind(
        "http",
        HttpProbe,
        http,
        liveness=True,
        slow=True,
        redacted=HttpProbe(url="http://recorded"),
        flaw=HttpProbe.flaw,
    )
]
