"""Commands, and long-running programs with a log file."""

import signal
import socket
import subprocess

from lab import sandbox
from lab.waiting import DEADLINE, wait_for


def run(*command, check=True, **options):
    """Run a command to its end. A failure raises, with what the command printed."""
    sandbox.require()
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, **options)
    if check and result.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} exited {result.returncode}: {result.stderr}{result.stdout}")
    return result


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Process:
    def __init__(self, command, log_file, **options):
        sandbox.require()
        self.log_file = log_file
        with open(log_file, "ab") as log:
            self._child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the lab, which stops things in order
                **options,
            )
        self.pid = self._child.pid

    @property
    def running(self):
        return self._child.poll() is None

    def log(self):
        return self.log_file.read_text(errors="replace")

    def send(self, number):
        self._child.send_signal(number)

    def stop(self, number=signal.SIGKILL):
        """Send a signal and return the exit code."""
        self.send(number)
        return self._child.wait(DEADLINE)

    def wait_until(self, condition, what, timeout=2 * DEADLINE):
        """Like `wait_for`, but give up at once if the program ends."""

        def satisfied():
            if not self.running:
                raise RuntimeError(f"exited while waiting for {what}:\n{self.log()[-4000:]}")
            return condition()

        return wait_for(satisfied, what, timeout, explain=lambda: self.log()[-4000:])
