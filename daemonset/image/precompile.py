"""Writes bytecode for what netready imports, from the standard library too, and for nothing else.

A read-only root could never cache it, and bytecode for all that is installed would double the image.
"""

import compileall
import importlib
import pkgutil
import sys

import netready

# To import every module of netready's does not bring these.
LOADED_LATER = (
    "concurrent.futures.thread",
    "encodings.ascii",
    "encodings.idna",
    "kubernetes.aio.config",
    "locale",
    "psutil",
    "rich.live",
    "rich.table",
    "runpy",
)
# What a vendor's plugin is most likely to ask for.
FOR_PLUGINS = ("kubernetes.client:CoreV1Api", "kubernetes.client:CustomObjectsApi", "pyroute2:IPRoute")

for module in pkgutil.walk_packages(netready.__path__, "netready."):
    if module.name != "netready.__main__":
        importlib.import_module(module.name)
for name in (*LOADED_LATER, *FOR_PLUGINS):
    pkgutil.resolve_name(name)

# The imports have written it already, unless the base image turns that off.
for loaded in list(sys.modules.values()):
    if loaded.__name__ != "__main__" and (source := vars(loaded).get("__file__")):
        compileall.compile_file(source, quiet=1)
