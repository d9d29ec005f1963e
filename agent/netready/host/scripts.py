"""Runs an exec probe's command, and tells a script that could not run from one that found a fault.

`ip link show acme0 >/dev/null 2>&1 || exit 1` exits 1 and prints nothing where there is no `ip`. So the
search for the program is watched too. PATH ends in a directory with a dangling link for each word of the
script. A search that gets that far still finds nothing, but the kernel updates that link's access time.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence

from netready.host import hangs, process
from netready.host.cache import Topics
from netready.host.facts import Exit

# The one place that every container can write to.
_SCRATCH = "/dev/shm"
_MOST_BYTES, _MOST_WORDS = 64 * 1024, 1000
# Watched even if the script does not name them, as a file that it sources may.
_USUAL_TOOLS = (
    "arping bridge conntrack crictl ctr curl dig docker ethtool host ifconfig ip ip6tables ipset iptables "
    "ipvsadm journalctl jq kubectl nc netstat nft nslookup pgrep ping ps route ss sysctl systemctl tc wget"
)

_INTERPRETER = re.compile(r"(ba|da|a)?sh|python[\d.]*")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_WORD = re.compile(r"\b[A-Za-z][\w.+-]{0,63}", re.ASCII)
# Not where it follows a variable, as in "$HOST_ROOT"/usr/bin/ip.
_PROGRAM_PATH = re.compile(r"""(?<![\w}./])(?<![\w}]["'])(?:/usr(?:/local)?)?/s?bin/[\w.+-]+""")
_PRINTED = re.compile(r"""\b(?:echo|printf) +(?:"[^"$`]*"|'[^']*')""")
_SOURCED = re.compile(r"(?:^|[;&|\s])(?:\.|source) +(/[\w./+-]+)")
_REPLACES_PATH = re.compile(r"\bPATH=(?!\S*\$\{?PATH\b)|\benv -i\b")
_COMPLAINTS = re.compile(
    "|".join(
        (
            # dash, bash and BusyBox
            r"(?:sh|: (?:line )?\d+): \S+: (?:command )?not found$",
            r": (?:line )?\d+: \S*(?:bin/\S+|\.sh): (?:No such file or directory|Permission denied)$",
            r": (?:line )?\d+: (?:\.|source): .*(?:No such file|not found)",
            r": \w+: (?:unbound variable|parameter not set)$",
            r": Read-only file system$",
            r"^(?:timeout: failed to run command|(?:/usr/bin/)?env:|xargs:) \S+: No such file or directory$",
            r": error while loading shared libraries: ",
            # Python exits 1 for these.
            r"^(?:ModuleNotFound|Import|Syntax|Indentation|Tab|Name|Permission)Error: ",
            r"^FileNotFoundError: .*bin/[^/]+$",
        )
    )
)


class _CannotStart(Exception):
    pass


async def run(
    guard: hangs.HangGuard, topics: Topics, command: Sequence[str], env: Mapping[str, str], seconds: float
) -> Exit:
    """`error` says why it could not run, even where it has an exit code."""
    try:
        script = await guard.once(lambda _: _script_of(command), topics)
    except _CannotStart as error:
        return Exit(None, error=str(error))
    path, complaints = env.get("PATH", process.PATH), bytearray()
    written = list(dict.fromkeys(_WORD.findall(script)))[:_MOST_WORDS]
    usual = _USUAL_TOOLS.split() if script else []
    with _dangling_links({*written, *usual}) as links:
        searched = {"PATH": f"{path}:{links}"} if links else {}
        variables = {"TMPDIR": _SCRATCH, **env, **searched}
        ended = await process.run(guard, topics, command, variables, "", seconds, errors=complaints)
        sought = _followed(links) if links and ended.code else []
    if ended.code is None:
        return ended
    cause = _complaint(complaints.decode(errors="replace"))
    # One that exits 0 may have looked for a program, and done without.
    if ended.code and not cause:
        if not links or _REPLACES_PATH.search(script):
            sought += [word for word in written if word in usual]
        sought += _PROGRAM_PATH.findall(_PRINTED.sub("", script))
        sourced = _SOURCED.findall(script)
        missing = await guard.once(lambda _: _first_missing(sought, sourced, path), topics)
        cause = f"{missing} is not installed where the agent runs" if missing else _complaint(ended.stdout)
    return Exit(ended.code, ended.stdout, cause)


def _script_of(command: Sequence[str]) -> str:
    """The text of any script that the command names or holds, and its arguments, without comments."""
    parts, interpreted, has_file = [], False, False
    for index, word in enumerate(command):
        text = _start_of(word)
        if index == 0:
            _check_startable(word, text)
        if text.startswith("#!") or (text and interpreted and not has_file):
            _check_line_ends(word, text)
            parts.append(text)
            has_file = True
        elif interpreted or has_file:
            parts.append(word)
        interpreted |= bool(_INTERPRETER.fullmatch(os.path.basename(word)))
    return _COMMENT.sub("", "\n".join(parts))


def _start_of(path: str) -> str:
    if not path.startswith("/"):
        return ""
    hangs.touch("", path)
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(_MOST_BYTES).decode(errors="replace")
    return ""


def _check_startable(path: str, text: str) -> None:
    """The kernel's own errors for these name no cause."""
    if text.startswith("\ufeff#!"):
        raise _CannotStart("it starts with a byte order mark; save it without one")
    if text.startswith("#!") and not os.access(path, os.X_OK):
        raise _CannotStart(
            "it is not executable; mount it with defaultMode 0555, or run it by its interpreter"
        )


def _check_line_ends(path: str, text: str) -> None:
    first_line = text.partition("\n")[0]
    if first_line.endswith("\r") and not path.endswith(".py"):
        raise _CannotStart(f"{os.path.basename(path)} has CRLF line ends; save it with LF")


@contextlib.contextmanager
def _dangling_links(names: Collection[str]) -> Iterator[str]:
    """Gives their directory. That is empty with no names, or with no room for them."""
    with contextlib.ExitStack() as stack:
        made = ""
        with contextlib.suppress(OSError):
            if names:
                directory = stack.enter_context(tempfile.TemporaryDirectory("", "netready-", _SCRATCH))
                for name in names:
                    os.symlink(".absent", link := f"{directory}/{name}")
                    os.utime(link, (0, 0), follow_symlinks=False)
                made = directory
        yield made


def _followed(directory: str) -> list[str]:
    """In the order in which they were sought."""
    with os.scandir(directory) as entries:
        times = {entry.name: entry.stat(follow_symlinks=False).st_atime_ns for entry in entries}
    return sorted((name for name in times if times[name]), key=lambda name: (times[name], name))


def _first_missing(programs: Sequence[str], files: Sequence[str], path: str) -> str:
    missing = [program for program in programs if not shutil.which(program, path=path)]
    return next(iter(missing + [file for file in files if not os.path.exists(file)]), "")


def _complaint(output: str) -> str:
    return next((line.strip() for line in output.splitlines() if _COMPLAINTS.search(line)), "")
