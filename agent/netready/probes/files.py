"""Is a file there and fresh? Has a credential expired?"""

from netready.host.facts import NOT_RECORDED, FileInfo, Unreadable
from netready.model import Reason, Result, passed, unknown
from netready.probes.context import Context, Done
from netready.probes.kind import Kind
from netready.profiles.values import Section, Text, check_path
from netready.util.duration import Duration
from netready.util.timetext import span, timestamp

_SEE_WRITER = (
    "See whether the CNI's pod on this node is running, and read its log: it writes {path:this file}."
)
# The API server accepts a token for a minute after its expiry, for clocks that differ.
_TOKEN_LEEWAY = 60

FILE_MISSING = Reason("FileMissing", "A state file does not exist.", _SEE_WRITER)
FILE_STALE = Reason("FileStale", "A state file has not been written lately.", _SEE_WRITER)
FILE_CONTENT_WRONG = Reason("FileContentWrong", "A state file lacks the expected text.", _SEE_WRITER)
TOKEN_EXPIRED = Reason(
    "TokenExpired",
    "The token that the CNI binary uses has expired.",
    "Restart the CNI's pod on this node, which writes a new token.",
)


class FileProbe(Section, frozen=True):
    """The host's file exists, and was written within `maxAge` and holds `contains`, where given."""

    path: Text
    max_age: Duration | None = None
    contains: Text | None = None

    def __post_init__(self) -> None:
        check_path("path", self.path)


class TokenProbe(Section, frozen=True):
    """The bearer token in a kubeconfig has not expired. Nothing but its expiry is read."""

    kubeconfig: Text

    def __post_init__(self) -> None:
        check_path("kubeconfig", self.kubeconfig)


def _existing(context: Context, path: str) -> FileInfo:
    found = context.host.stat(path)
    if found is None:
        raise Done(FILE_MISSING.about(path=path).failed(f"{path} does not exist", path=path))
    return found


def file(context: Context, probe: FileProbe) -> Result:
    path = context.expand(probe.path)
    found = _existing(context, path)
    if probe.max_age is not None and found.kind != "file":
        return unknown("ProbeError", f"{path} is not a regular file, so maxAge cannot be judged")
    if probe.max_age is not None and context.host.reached(found.modified + probe.max_age):
        message = f"{path} was not written in the last {span(probe.max_age)}"
        return FILE_STALE.about(path=path).failed(message, path=path, modified=timestamp(found.modified))
    if probe.contains and not context.host.contains(path, wanted := context.expand(probe.contains)):
        return FILE_CONTENT_WRONG.about(path=path).failed(f"{path} does not hold {wanted!r}", path=path)
    return passed(f"{path} is there")


def token(context: Context, probe: TokenProbe) -> Result:
    path = context.expand(probe.kubeconfig)
    _existing(context, path)
    expiry = context.host.token_expiry(path)
    if expiry is None:
        return passed(f"{path} holds no token that expires")
    if _server_reached(context, expiry + _TOKEN_LEEWAY):
        return TOKEN_EXPIRED.failed(f"the token in {path} has expired", path=path, expired=timestamp(expiry))
    return passed(f"the token in {path} has not expired", expires=timestamp(expiry))


def _server_reached(context: Context, moment: float) -> bool:
    """The API server judges a token, so the node's own clock has no say."""
    try:
        return context.host.server_reached(moment)
    except Unreadable as error:
        if error.reason != NOT_RECORDED:
            raise
        # Snapshots of release 0.1.0 hold only what the node's clock said.
        return context.host.reached(moment)


KINDS = [Kind("file", FileProbe, file), Kind("token", TokenProbe, token)]
