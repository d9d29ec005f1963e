"""Stands in the place of a package, and imports it from the zip file of the same name.

The zip file is not on sys.path, where every process would read its index and keep that in memory.
"""

import importlib.util
import sys
import zipimport

spec = zipimport.zipimporter(__file__.removesuffix(".py") + ".zip").find_spec(__name__)
sys.modules[__name__] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
