"""Prints how long each limit takes to refuse, and a router's peak memory under its cap.

Exits with 1 if input at a limit was not served, or input past one was not refused.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from floods import FLOODS
from limit_table import CASES, MEMORY_CAP, capped_cluster, send

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 64,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "vocab_size": 320,
    "max_position_embeddings": 4096,
}


def peak_bytes(router):
    status = Path(f"/proc/{router.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def measure(router, case):
    served = send(router, case.path, case.build(case.limit))
    refusals = [send(router, case.path, case.build(n)) for n in (case.limit + 1, case.far)]
    return {
        "name": case.name,
        "served": served.ok,
        "refused": all(map(case.refuses, refusals)),
        "refused_seconds": max(answer.seconds for answer in refusals),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "config.json").write_text(json.dumps(CONFIG))
        worker = ["--model", folder, "--random-weights", "--served-name", "tiny", "--threads", 1]
        with capped_cluster(worker) as router:
            rows = [measure(router, case) for case in CASES]
            figures = {
                "slowest_refusal_seconds": max(row["refused_seconds"] for row in rows),
                "peak_bytes": peak_bytes(router),
            }
            for flood in FLOODS:
                flood(router)
            figures |= {"peak_bytes_in_floods": peak_bytes(router), "cap_bytes": MEMORY_CAP}
    if options.json:
        print(json.dumps({"figures": figures, "cases": rows}))
    else:
        for row in rows:
            faults = [f"NOT {word}" for word in ("served", "refused") if not row[word]]
            print(f"{row['refused_seconds']:6.3f} s  {row['name']}", *faults)
        for name, value in figures.items():
            print(f"{name}: {round(value, 3):,}")
    return int(not all(row["served"] and row["refused"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
