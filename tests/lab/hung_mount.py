"""A file system that never answers, as NFS does once its server is gone."""

import contextlib
import os

import pytest

from lab import linux, sandbox


@contextlib.contextmanager
def hung(directory):
    """Covers the directory with a FUSE mount that nobody serves. At the end, what is stuck gets an error."""
    sandbox.require()
    try:
        device = os.open("/dev/fuse", os.O_RDWR)
    except OSError as error:
        pytest.skip(f"/dev/fuse: {error.strerror}")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        linux.mount("fuse", directory, f"fd={device},rootmode=40000,user_id=0,group_id=0,default_permissions")
        try:
            yield
        finally:
            linux.unmount(directory)
    finally:
        os.close(device)
