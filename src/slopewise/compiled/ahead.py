"""Compiling on a second core, since Numba compiles one kernel at a time in a process."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from slopewise.compiled.jit import cache_folder
from slopewise.compiled.threads import thread_count


@contextmanager
def compiling_ahead(program: str) -> Iterator[None]:
    """While the cache is empty, run `program` beside the block, which then finds those kernels there."""
    with ExitStack() as stack:
        if (folder := cache_folder()) and not any(folder.rglob("*.nbi")) and thread_count() > 1:
            command = [sys.executable, "-P", "-c", program]
            quiet = subprocess.DEVNULL
            with suppress(OSError):  # the block then compiles them itself
                helper = stack.enter_context(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))
                stack.callback(helper.kill)
        yield
