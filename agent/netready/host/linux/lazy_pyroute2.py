"""Lets pyroute2's message classes be imported without the rest of the library.

Its `__init__` imports everything, which costs 8 MiB on every node. Here that file runs only once somebody
asks for one of its names, as a vendor's probe may.
"""

import importlib
import importlib.util
import sys

_NAME = "pyroute2"


def defer_init() -> None:
    if _NAME in sys.modules or not (spec := importlib.util.find_spec(_NAME)):
        return
    package = importlib.util.module_from_spec(spec)

    def attribute(name: str) -> object:
        if importlib.util.find_spec(f"{_NAME}.{name}"):
            return importlib.import_module(f"{_NAME}.{name}")
        del vars(package)["__getattr__"]
        assert spec
        assert spec.loader
        spec.loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = attribute
    sys.modules[_NAME] = package
