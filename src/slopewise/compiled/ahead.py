"""Compiling on a second core, since Numba compiles one kernel at a time in a process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from slopewise.compiled.jit import cache_folder


@contextmanager
def compiling_ahead(program: str) -> Iterator[None]:
    """While the cache is empty, run `program` beside the block, which then finds those kernels there."""
    if (folder := cache_folder()) is None or any(folder.rglob("*.nbi")) or (os.cpu_count() or 1) < 2:
        yield
        return
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-P", "-c", program], stdin=quiet, stdout=quiet, stderr=quiet) as helper:
        try:
            yield
        finally:
            helper.kill()
