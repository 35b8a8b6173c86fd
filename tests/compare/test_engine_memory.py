import contextlib
import subprocess
import sys

import pytest

from tools.comparisons.engines.memory import peak_bytes

SIZE = 64 << 20
HOLD = """
import mmap, sys
with open(sys.argv[1], "rb") as file:
    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
for at in range(0, len(pages), mmap.PAGESIZE):
    if pages[at] == 0 and sys.argv[2] == "write":
        pages[at] = 1
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(("use", "copies"), [("read", 1), ("write", 2)])
def test_a_file_that_processes_share_counts_once_and_their_own_copies_each(tmp_path, use, copies):
    file = tmp_path / "weights"
    file.write_bytes(bytes(SIZE))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-c", HOLD, file, use]
        holders = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(2)]
        for holder in holders:
            holder.stdout.readline()
        assert peak_bytes([holder.pid for holder in holders]) // SIZE == copies
