"""The command line. Each command is a module, imported only when it is run."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from netready.commands.arguments import parser
from netready.util.errors import UserError
from netready.util.text import printable

EXIT_USAGE = 2


def main(argv: Sequence[str] | None = None, program: str = "netready") -> int:
    if "_ARGCOMPLETE" in os.environ:
        _load("completion").answer_the_shell()
    arguments = parser(program).parse_args(argv)
    try:
        code: int = _load(arguments.command).main(arguments)
        sys.stdout.flush()
    except UserError as error:
        print(f"netready: {printable(str(error), 4096)}", file=sys.stderr)
        return EXIT_USAGE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _discard_output()
        return 141
    except OSError as error:
        # Such as a full disk. Exit code 1 would say that the node is not ready.
        print(f"netready: {printable(str(error))}", file=sys.stderr)
        _discard_output()
        return EXIT_USAGE
    return code


def _discard_output() -> None:
    """Keeps Python from reporting the same error when it flushes at exit."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _load(command: str) -> Any:
    """What is imported lives as long as the process, so keep the garbage collector off it."""
    # The parser is garbage by now, and would be frozen too.
    gc.collect()
    gc.disable()
    try:
        return importlib.import_module(f"netready.commands.{command.replace('-', '_')}")
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


def kubectl_plugin() -> int:
    return main(program="kubectl netready")
