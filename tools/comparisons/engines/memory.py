"""The memory that a set of processes takes together."""

import mmap
from array import array
from collections.abc import Iterator
from pathlib import Path

# In an entry of /proc/PID/pagemap: the page is resident, and is a file's rather than a copy.
_RESIDENT_FILE_PAGE = 1 << 63 | 1 << 61


def _file_pages(pid: int) -> Iterator[tuple[str, str, int]]:
    """The device, inode and index of each page of a file that the process has resident."""
    with open(f"/proc/{pid}/pagemap", "rb") as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines():
            addresses, _, offset, device, inode = line.split()[:5]
            if inode == "0":
                continue
            begin, end = (int(address, 16) // mmap.PAGESIZE for address in addresses.split("-"))
            pagemap.seek(8 * begin)
            entries = array("Q", pagemap.read(8 * (end - begin)))
            for index, entry in enumerate(entries, int(offset, 16) // mmap.PAGESIZE):
                if entry & _RESIDENT_FILE_PAGE == _RESIDENT_FILE_PAGE:
                    yield device, inode, index


def peak_bytes(pids: list[int]) -> int:
    """The sum of their peak resident memory, with each file page that they now share counted once.

    PSS would do that too, but it has no peak, and falls when other programs map the same files.
    """
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    peaks = sum(1024 * int(status.split("VmHWM:")[1].split()[0]) for status in statuses)
    pages = [page for pid in pids for page in _file_pages(pid)]
    return peaks - mmap.PAGESIZE * (len(pages) - len(set(pages)))
