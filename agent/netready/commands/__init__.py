"""The command line. Each command is a module, imported only when it is run."""

import contextlib
import os
import sys
from collections.abc import Sequence

from netready.commands.parser import module_of, parse
from netready.util.errors import UserError
from netready.util.text import printable

EXIT_USAGE = 2


def main(argv: Sequence[str] | None = None, program: str = "netready") -> int:
    if "_ARGCOMPLETE" in os.environ:
        module_of("completion").answer_the_shell()
    arguments = parse(program, argv)
    try:
        code: int = module_of(arguments.command).main(arguments)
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
        # An OS error, such as a full disk, is reported here because a traceback would exit with 1, which
        # means "not ready".
        print(f"netready: {printable(str(error))}", file=sys.stderr)
        _discard_output()
        return EXIT_USAGE
    return code


def _discard_output() -> None:
    """Points standard output at /dev/null, so that a write error is not repeated by the flush at exit."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def kubectl_plugin() -> int:
    return main(program="kubectl netready")
