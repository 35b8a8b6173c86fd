"""Peers' builds and converted models, which are made once, outside the checkout."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tools.comparisons.packages import CACHE

ROOT = Path(__file__).resolve().parents[3]
PEERS = CACHE / "peers"


def within(environment: str) -> list[str]:
    """What precedes a command that runs in one of tools/environments."""
    return [str(ROOT / "tools/with"), environment]


def fingerprint(model: Path) -> str:
    """Changes with a model's place, and with any of its files' sizes or times."""
    files = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(model.iterdir())]
    return hashlib.sha256(repr((str(model), files)).encode()).hexdigest()[:12]


def run_logged(folder: Path, *command: str | Path) -> None:
    log = folder / "log"
    with log.open("a") as file:
        status = subprocess.run(command, cwd=folder, stdout=file, stderr=file).returncode
    if status != 0:
        raise OSError(f"{log} ends in a failure:\n{log.read_text(errors='replace')[-2000:]}")


def made_once(name: str, make: Callable[[Path], None]) -> Path:
    """The folder `name`, which `make` fills unless an earlier call completed it."""
    folder = PEERS / name
    PEERS.mkdir(parents=True, exist_ok=True)
    with (PEERS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            print(f"making {folder} (once)", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / ".complete").touch()
    return folder
