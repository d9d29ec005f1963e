"""Is a file there and fresh? Has a credential expired?"""

from typing import Annotated

from msgspec import Meta

from netready.host.facts import FileInfo
from netready.model import Reason, Result, passed, read_pod_log, restart_pod, unknown
from netready.probes.context import Context, Done, first_passing, if_recorded
from netready.probes.kind import Kind
from netready.profiles import flaws
from netready.profiles.values import Section, Text, check_path
from netready.util.timetext import Duration, span, timestamp

_SEE_WRITER = read_pod_log("See whether {pod} is running, and read its log: it writes {path:this file}.")
# The API server accepts a token for a minute after its expiry, to allow for clock skew.
_TOKEN_LEEWAY = 60

FILE_MISSING = Reason("FileMissing", "A file that the CNI should have written does not exist.", _SEE_WRITER)
FILE_STALE = Reason(
    "FileStale", "A file that the CNI should keep up to date has not been written lately.", _SEE_WRITER
)
FILE_CONTENT_WRONG = Reason(
    "FileContentWrong", "A file that the CNI writes lacks the expected text.", _SEE_WRITER
)
TOKEN_EXPIRED = Reason(
    "TokenExpired",
    "The token that the CNI binary uses has expired.",
    restart_pod("Restart {pod}, which writes a new token."),
)


class FileProbe(Section, frozen=True):
    """The host's file exists, and was written within `maxAge` and holds `contains`, where given."""

    path: Annotated[
        Text,
        Meta(description="The host's path. Its last part can be a pattern, of whose files one must pass."),
    ]
    max_age: Annotated[
        Duration | None,
        Meta(description="It was written less than this long ago. It must be a regular file."),
    ] = None
    contains: Annotated[Text | None, Meta(description="It holds this text. It must be a regular file.")] = (
        None
    )

    def __post_init__(self) -> None:
        check_path("path", self.path)

    def flaw(self) -> str:
        if self.max_age is not None and self.max_age <= 0:
            return "maxAge: no file is as young as 0s"
        return flaws.of_file("path", self.path)


class TokenProbe(Section, frozen=True):
    """The bearer token in a kubeconfig has not expired. Nothing but its expiry is read."""

    kubeconfig: Annotated[
        Text,
        Meta(
            description="The host's path of the kubeconfig, which must exist. The expiry is judged by the "
            "API server's clock where there is a cluster."
        ),
    ]

    def __post_init__(self) -> None:
        check_path("kubeconfig", self.kubeconfig)

    def flaw(self) -> str:
        return flaws.of_file("kubeconfig", self.kubeconfig)


def _existing(context: Context, path: str) -> FileInfo:
    found = context.host.stat(path)
    if found is None:
        raise Done(FILE_MISSING.about(path=path).failed(f"{path} does not exist", subject=[path], path=path))
    return found


def file(context: Context, probe: FileProbe) -> Result:
    return first_passing(context.paths(probe.path), lambda path: _file(context, probe, path))


def _file(context: Context, probe: FileProbe, path: str) -> Result:
    found = _existing(context, path)
    if (probe.max_age is not None or probe.contains) and found.kind != "file":
        key = "contains" if probe.max_age is None else "maxAge"
        return unknown("ProbeError", f"{path} is not a regular file, so {key} cannot be judged")
    if probe.max_age is not None and context.host.reached(found.modified + probe.max_age):
        message = f"{path} was not written in the last {span(probe.max_age)}"
        return FILE_STALE.about(path=path).failed(
            message, subject=[path, "stale"], path=path, modified=timestamp(found.modified)
        )
    if probe.contains and not context.host.contains(path, wanted := context.expand(probe.contains)):
        return FILE_CONTENT_WRONG.about(path=path).failed(
            f"{path} does not hold {wanted!r}", subject=[path, wanted], path=path
        )
    return passed(f"{path} is there")


def token(context: Context, probe: TokenProbe) -> Result:
    return first_passing(context.paths(probe.kubeconfig), lambda path: _token(context, path))


def _token(context: Context, path: str) -> Result:
    _existing(context, path)
    expiry = context.host.token_expiry(path)
    if expiry is None:
        return passed(f"{path} holds no token that expires")
    # A token's expiry is judged by the API server's clock, since that server checks the token. Snapshots of
    # release 0.1.0 hold only the node's clock, which is the fallback.
    expired = if_recorded(lambda: context.host.server_reached(expiry + _TOKEN_LEEWAY), None)
    if context.host.reached(expiry + _TOKEN_LEEWAY) if expired is None else expired:
        return TOKEN_EXPIRED.failed(
            f"the token in {path} has expired",
            subject=[path, "expired"],
            path=path,
            expired=timestamp(expiry),
        )
    return passed(f"the token in {path} has not expired", expires=timestamp(expiry))


FINDERS = [Kind("file", FileProbe, file, targets=("path",), flaw=FileProbe.flaw)]
KINDS = [*FINDERS, Kind("token", TokenProbe, token, targets=("kubeconfig",), flaw=TokenProbe.flaw)]
