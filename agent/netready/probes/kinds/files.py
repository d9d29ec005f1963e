"""Is a file there and fresh? Has a credential expired?"""

from netready.host.facts import FileInfo
from netready.model import Result, failed, passed, unknown
from netready.probes.context import Context, Done
from netready.profile.kinds import FileProbe, TokenProbe
from netready.timetext import span, timestamp

_SEE_WRITER = "See whether the CNI's pod on this node is running: it writes this file."
# The API server accepts a token for a minute after its expiry, for clocks that differ.
_TOKEN_LEEWAY = 60


def _existing(context: Context, path: str) -> FileInfo:
    found = context.host.stat(path)
    if found is None:
        raise Done(failed("FileMissing", f"{path} does not exist", _SEE_WRITER, path=path))
    return found


def file(context: Context, probe: FileProbe) -> Result:
    path = context.expand(probe.path)
    found = _existing(context, path)
    if probe.max_age is not None and found.kind != "file":
        return unknown("ProbeError", f"{path} is not a regular file, so maxAge cannot be judged")
    if probe.max_age is not None and context.host.reached(found.modified + probe.max_age):
        message = f"{path} was not written in the last {span(probe.max_age)}"
        return failed("FileStale", message, _SEE_WRITER, path=path, modified=timestamp(found.modified))
    if probe.contains and not context.host.contains(path, wanted := context.expand(probe.contains)):
        return failed("FileContentWrong", f"{path} does not hold {wanted!r}", _SEE_WRITER, path=path)
    return passed(f"{path} is there")


def token(context: Context, probe: TokenProbe) -> Result:
    path = context.expand(probe.kubeconfig)
    _existing(context, path)
    expiry = context.host.token_expiry(path)
    if expiry is None:
        return passed(f"{path} holds no token that expires")
    if context.host.reached(expiry + _TOKEN_LEEWAY):
        remedy = "Restart the CNI's pod on this node, which writes a new token."
        return failed(
            "TokenExpired", f"the token in {path} has expired", remedy, path=path, expired=timestamp(expiry)
        )
    return passed(f"the token in {path} has not expired", expires=timestamp(expiry))
