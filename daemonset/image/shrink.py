"""Makes the environment of the Python that runs this smaller. Every module stays. Run precompile.py first."""

import importlib.util
import py_compile
import shutil
import struct
import sysconfig
import zipfile
from pathlib import Path

# Large, pure Python, and not imported by the daemon.
ZIPPED = ("jsonschema", "kubernetes", "markdown_it", "oauthlib", "pydantic", "pygments", "rich", "urllib3")


def zip_package(package: Path) -> None:
    """With bytecode for the modules that have it now."""
    archive = package.with_suffix(".zip")
    for source in package.rglob("*.py"):
        if Path(importlib.util.cache_from_source(str(source))).exists():
            py_compile.compile(
                str(source),
                # In a zip file it lies next to its source, whose time there would depend on the time zone.
                cfile=str(source.with_suffix(".pyc")),
                invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
                dfile=str(archive / source.relative_to(package.parent)),
                doraise=True,
            )
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for path in sorted(package.rglob("*")):
            if "__pycache__" not in path.parts:
                packed.write(path, path.relative_to(package.parent))
    shutil.rmtree(package)
    shutil.copy(Path(__file__).with_name("zipped_package.py"), package.with_suffix(".py"))


def strip_debug_info(library: Path) -> None:
    """Cuts off what follows the segments, which are all that the loader reads. A slim base has no `strip`."""
    elf = bytearray(library.read_bytes())
    # 64 bits and little-endian, as on amd64 and arm64.
    if not elf.startswith(b"\x7fELF\x02\x01") or b".debug_info" not in elf:
        return
    (table,) = struct.unpack_from("<Q", elf, 32)  # e_phoff
    entry_size, count = struct.unpack_from("<HH", elf, 54)  # e_phentsize, e_phnum
    entries = range(table, table + count * entry_size, entry_size)
    segments = [struct.unpack_from("<8xQ16xQ", elf, entry) for entry in entries]  # p_offset, p_filesz
    end = max(entries.stop, *(offset + size for offset, size in segments))
    # The table of sections goes with the rest.
    struct.pack_into("<Q", elf, 40, 0)  # e_shoff
    struct.pack_into("<HH", elf, 60, 0, 0)  # e_shnum, e_shstrndx
    library.write_bytes(elf[:end])


site_packages = Path(sysconfig.get_path("purelib"))
for name in ZIPPED:
    zip_package(site_packages / name)
for library in site_packages.rglob("*.so"):
    strip_debug_info(library)
