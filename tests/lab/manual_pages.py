"""Reads the manual, and runs its commands as a reader would.

A shell block is run, or its first line says why not. In a block that is run, each command must exit 0,
unless its comment says `exits N`. A YAML block whose first line is `# NAME.yaml` is that file.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from lab import sandbox, tools
from lab.agent import NETREADY
from lab.process import run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# By page and heading, the blocks that tests/integration/test_manual.py leaves to another file.
RUN_ELSEWHERE = {
    ("README.md", "netready"): "tests/integration/test_demo.py",
    ("install.md", "Remove"): "tests/cluster/test_uninstall.py",
}


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    language: str
    text: str

    @property
    def is_runnable(self):
        return self.language == "sh" and not re.match(r"# Not run in CI: \w", self.text)

    @property
    def commands(self):
        return [line for line in self.text.replace("\\\n", " ").splitlines() if line.strip()]


def blocks(name):
    (page,) = (page for page in PAGES if page.name == name)
    text, found = page.read_text(), []
    for fence in FENCE.finditer(text):
        heading = re.findall(r"^#+ (.*)", FENCE.sub("", text[: fence.start()]), re.MULTILINE)[-1]
        found.append(Block(name, heading, fence[1], fence[2]))
    return found


def commands_under(name, heading):
    (block,) = (one for one in blocks(name) if one.is_runnable and one.heading == heading)
    return block.commands


class Reader:
    """Someone in a checkout, with the page's files saved. `names` replaces the page's example names."""

    def __init__(self, page, kubeconfig, names=None):
        self.directory = sandbox.scratch()
        self._page, self._names = page, names or {}
        for part in ("daemonset", "docs"):
            (self.directory / part).symlink_to(ROOT / part)
        for block in blocks(page):
            if named := re.match(r"# (\S+\.yaml)\n", block.text):
                (self.directory / named[1]).write_text(block.text)
        programs = (NETREADY, tools.path("kubectl"), tools.path("helm"))
        self._environment = {
            "PATH": ":".join([*(str(program.parent) for program in programs), os.environ["PATH"]]),
            "HOME": str(sandbox.scratch()),
            "KUBECONFIG": str(kubeconfig),
        }

    def follow(self):
        """Runs the page from top to bottom. Yields each block's heading and output, as it ends."""
        for block in blocks(self._page):
            if block.is_runnable and (block.page, block.heading) not in RUN_ELSEWHERE:
                yield block.heading, "".join(map(self.paste, block.commands))

    def paste(self, command):
        for example, name in self._names.items():
            command = command.replace(example, name)
        ended = run("bash", "-c", command, env=self._environment, cwd=self.directory, input="", check=False)
        output, promised = ended.stdout + ended.stderr, re.search(r"# exits (\d)", command)
        assert ended.returncode == (int(promised[1]) if promised else 0), f"{command}\n{output}"
        return output
