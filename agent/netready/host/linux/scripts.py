"""Runs an exec probe's command, and tells a script that could not run from one that found a fault."""

import codecs
import contextlib
import os
import re
from collections.abc import Mapping, Sequence

from netready.host import hangs
from netready.host.cache import Topics
from netready.host.facts import TIMED_OUT, Exit
from netready.host.linux import process

# Scripts get /dev/shm as TMPDIR, because it is the only place that every container can write to.
_SCRATCH = "/dev/shm"
_LONGEST_LINE = 1024

# A shell, env and timeout all use these exit codes for a command that they could not start.
_NOT_STARTED = {
    126: "a command could not be run (exit code 126)",
    127: "a command was not found (exit code 127)",
}
_SHELL_SAYS = r"^(?:(?:\S*/)?(?:ba|da|a)?sh|\S+: (?:line )?\d+): "
_NOT_FOUND = re.compile(
    "|".join(
        (
            r": command not found$",
            # dash and BusyBox say "NAME: not found" for a missing command. The same words from a lookup with
            # `type`, `hash` or `command` do not count.
            _SHELL_SAYS + r"(?!(?:type|hash|command): )(?:\S+: )?\S+: not found$",
            # bash says "No such file or directory" both for a missing command with a path and for a missing
            # data file, so only a path with bin/ in it or .sh at its end counts.
            _SHELL_SAYS + r"(?=\S*(?:bin/|\.sh:))\S+: No such file or directory$",
            # Programs that run another, such as timeout, chroot, nsenter and env, say "No such file or
            # directory" after their own name if the command is missing.
            r"^(?:\S+: failed to (?:run command|execute)|(?:\S*/)?(?:env|xargs|nice):) \S+: "
            r"No such file or directory$",
            # A Python script ends in a FileNotFoundError from the subprocess module if its command is
            # missing.
            r"(?<=err_filename\)\n)FileNotFoundError: .*$",
        )
    ).encode(),
    re.MULTILINE,
)


class _StderrScanner:
    """Searches a script's standard error for a missing command as it arrives, and keeps only its end."""

    def __init__(self) -> None:
        self.not_found = ""
        self._end = b""

    def take(self, part: bytes) -> None:
        text = self._end + part
        self._end = text[-_LONGEST_LINE:]
        # The regular expression is slow on a flood of text, so cheap substring searches go first.
        may_match = b"not found" in text or b"No such file" in text
        if may_match and not self.not_found and (found := _NOT_FOUND.search(text)):
            self.not_found = _last_line(text[: found.end()])

    @property
    def last(self) -> str:
        return _last_line(self._end)


def _last_line(text: bytes) -> str:
    return text.rstrip().rpartition(b"\n")[2][-_LONGEST_LINE:].decode(errors="replace").strip()


async def run(
    guard: hangs.HangGuard, topics: Topics, command: Sequence[str], env: Mapping[str, str], seconds: float
) -> Exit:
    """Runs a script. The result's `error` says why it could not run properly, even with an exit code."""
    stderr, variables = _StderrScanner(), {"TMPDIR": _SCRATCH, **env}
    ended = await process.run(guard, topics, command, variables, "", seconds, errors=stderr.take)
    if ended.error == TIMED_OUT:
        return ended
    cause = ended.error or stderr.not_found
    if ended.code is None or ended.code in _NOT_STARTED:
        flaw = await guard.once(lambda _: _flaw_of(command[0]), topics)
        cause = flaw or cause or stderr.last or _NOT_STARTED.get(ended.code or 0, "")
    return Exit(ended.code, ended.stdout, cause)


def _flaw_of(path: str) -> str:
    """Returns why a script cannot start, such as CRLF line ends, which the kernel's error does not say."""
    line = b""
    hangs.touch("", path)
    with contextlib.suppress(OSError):
        if path.startswith("/") and os.path.isfile(path):
            with open(path, "rb") as file:
                line = file.readline(_LONGEST_LINE)
    if line.startswith(codecs.BOM_UTF8 + b"#!"):
        return "it starts with a byte order mark; save it without one"
    if line.startswith(b"#!") and not os.access(path, os.X_OK):
        return "it is not executable; mount it with defaultMode 0555, or run it by its interpreter"
    if line.startswith(b"#!") and line.endswith(b"\r\n"):
        return f"{os.path.basename(path)} has CRLF line ends; save it with LF"
    return ""
