"""Writes the image's bytecode, since a pod's read-only root cannot cache any.

Only the modules that netready imports are compiled, the standard library's among them. Bytecode for all
that is installed would add about 65 MB, most of it for generated API classes in `kubernetes`.
"""

import compileall
import importlib
import pkgutil
import sys

import netready

# These are imported inside functions, so importing all of netready's modules does not load them.
IMPORTED_LATER = (
    "concurrent.futures.thread",
    "difflib",
    "encodings.ascii",
    "encodings.idna",
    "locale",
    "rich.live",
    "rich.table",
    "runpy",
)
# A pod logs in with its token. Bytecode for the libraries that read a kubeconfig would add 4 MB.
NOT_COMPILED = ("netready.__main__", "netready.kube.kubeconfig", "netready.host.windows")

for module in pkgutil.walk_packages(netready.__path__, "netready."):
    if not module.name.startswith(NOT_COMPILED):
        importlib.import_module(module.name)
for name in IMPORTED_LATER:
    importlib.import_module(name)

# An import writes no bytecode if the base image sets PYTHONDONTWRITEBYTECODE.
for loaded in list(sys.modules.values()):
    if loaded.__name__ != "__main__" and (source := vars(loaded).get("__file__")):
        compileall.compile_file(source, quiet=1)
