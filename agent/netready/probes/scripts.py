"""Runs a vendor's command as a probe, and reads its exit code as node-problem-detector does."""

from typing import Annotated

from msgspec import Meta, field

from netready.host.facts import TIMED_OUT, Pace
from netready.model import Reason, Result, passed, unknown
from netready.probes.context import Context
from netready.probes.kind import Kind
from netready.profiles.values import Section

COMMAND_FAILED = Reason(
    "CommandFailed",
    "An exec probe exits 1. Its output is the message.",
    "Run {program:the command} in the agent's pod to see more.",
)
COMMAND_NOT_RUN = Reason(
    "CommandNotRun",
    "An exec probe's program cannot be started, exits 126 or 127, or says on its standard error that a "
    "command was not found.",
    "It must exist in the agent's image, which has no ip or curl. The host's files are under the host root.",
)
COMMAND_UNDECIDED = Reason(
    "CommandUndecided",
    "An exec probe exits with another code than 0, 1, 126 or 127.",
    "Run it in the agent's pod.",
)
EXEC_NOT_ALLOWED = Reason(
    "ExecNotAllowed",
    "An exec probe came from a profile in one of the host's directories.",
    "If you trust whoever can write there, set probes.allowHostExec. Or disable the probe.",
)


class ExecProbe(Section, frozen=True):
    """Runs a command with no shell. Exit 0 passes, 1 fails, and anything else is unknown.

    Its standard output is the message.
    """

    command: Annotated[
        tuple[str, ...],
        Meta(
            min_length=1,
            description="The program and its arguments, in the agent's own file system. A "
            "[script](vendors.md#scripts) that could not run is unknown. When it ends or times "
            "out, all that it started is killed. 4 KiB of its output are kept.",
        ),
    ]
    env: Annotated[
        dict[str, str], Meta(description="Its variables, besides `PATH`, `TMPDIR` and `HOST_ROOT`.")
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "\0" in "".join((*self.command, *self.env, *self.env.values())) or "=" in "".join(self.env):
            raise ValueError("no command can be given a NUL byte, or a variable with = in its name")


def execute(context: Context, probe: ExecProbe) -> Result:
    command = tuple(map(context.expand, probe.command))
    env = {name: context.expand(value) for name, value in probe.env.items()}
    context.handled.note_arguments(command)
    context.handled.note_variables(env)
    ended = context.host.execute(command, env, context.timeout, Pace.every(context.pace.good))
    program, message = command[0], ended.stdout.strip()
    if ended.error == TIMED_OUT:
        return unknown("TimedOut", f"{program} did not end within {context.timeout:g}s", command=program)
    if ended.error or ended.code is None:
        return COMMAND_NOT_RUN.unknown(f"cannot run {program}: {ended.error}", command=program)
    if ended.code == 0:
        return passed(message or f"{program} succeeds")
    if ended.code == 1:
        return COMMAND_FAILED.about(program=program).failed(
            message or f"{program} reports a fault", command=program, exitCode=1
        )
    how = f"signal {-ended.code}" if ended.code < 0 else f"exit code {ended.code}"
    return COMMAND_UNDECIDED.unknown(
        message or f"{program} ended with {how}", command=program, exitCode=ended.code
    )


KINDS = [
    Kind("exec", ExecProbe, execute, slow=True, runs_program=True, redacted=ExecProbe(command=("recorded",)))
]
