"""What netready adds to its base image."""

import collections
import re

from bench.gauges import show
from fulllab import images, prepare

MB = 1e6


def image():
    """Unpacked, as on a node's disk."""
    if obstacle := prepare.obstacle():
        print(f"  No image is built. {obstacle}")
        return
    layers = images.agent_layers()
    _, base = next(layers)
    show("the base, which is not ours", sum(file.size for file in base) / MB, "MB")
    parts = collections.Counter()
    for step, layer in layers:
        show(_label(step), sum(file.size for file in layer) / MB, "MB")
        for file in layer:
            parts[_part_of(file.name)] += file.size
    show("our layers", parts.total() / MB, "MB", at_most=130)
    for part, size in parts.most_common(8):
        show(f"  of which {part}", size / MB, "MB")


def _label(step):
    copied = re.search(r"COPY \S+ in (\S+)", step)
    return f"COPY {copied[1]}" if copied else f"RUN {step.split()[-1]}"


def _part_of(path):
    if package := re.search(r"site-packages/([^/]+)", path):
        return package[1]
    return "the standard library's bytecode" if path.endswith(".pyc") else "the rest"
