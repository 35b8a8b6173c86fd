"""Where the tests depart from the manual: what they do not run, and what they replace."""

import re

# A page, a pattern for a command or a Python block on it, and the test that runs it or its like.
RUN_ELSEWHERE = [
    ("docs/api.md", r"OpenAI\(|^grpcurl", "tests/router/test_api_manual.py"),
    ("docs/tools.md", r"OpenAI\(", "tests/router/test_api_manual.py"),
    (
        "docs/dialects.md",
        r"^\w+ (anthropic|openai|sglang) ",
        "tests/dialects/test_dialects_manual.py",
    ),
    ("docs/language.md", r"^import dspy", "tests/dspy_programs/test_dspy.py"),
    ("docs/language.md", r"pando\.|triage", "tests/language/test_distribution.py"),
    ("docs/installing.md", r"^git clone|^pando/tools/pando", "tests/install/test_clone.py"),
    ("docs/(installing|deploying).md", r"pando\.tar\.gz|^/opt/", "tests/install/test_archive.py"),
    ("docs/(installing|language).md", r"^pip ", "tests/install/test_python_package.py"),
    ("docs/models.md", r"checkpoints\.py", "tests/models/test_vision.py"),
    ("docs/gpu.md", r"^tools/gpu-bundle", "tests/gpu/test_bundle.py"),
]

# The same, with the reason. Their programs, flags, paths and Kubernetes objects must still exist.
NOT_RUN = [
    (".*", r"^kubectl ", "needs a Kubernetes cluster"),
    ("docs/deploying.md", r"^docker |^cd deploy/compose|^export HF_", "needs a container engine"),
    ("docs/gpu.md", r"check-gpu|--device cuda|gpu-host", "needs a GPU"),
    ("docs/models.md", r"llama-3-8b --random-weights", "needs 16 GB of memory"),
    (".*", r"pando bench |^tools/(compare|reliability) ", "is a long benchmark"),
    (".*", r"_benchmark$|observability\.py|limits/measure\.py", "is a long benchmark"),
    ("docs/simulator.md", r"--workers 1000", "is a long benchmark"),
    ("docs/fuzzing.md", r"^tools/fuzz|:replay ", "is a part of tools/test, or needs a finding"),
    ("docs/engines.md", r"engines\.page", "rewrites the manual"),
    ("docs/routing.md", r"^tools/bazelw build|screenshot\.py", "rewrites the manual"),
    ("docs/compatibility.md", r"--release$", "rewrites the record of the last release"),
]

# A pattern, and what takes its place. In braces are attributes of the Terminal. Afterwards the
# usual ports are replaced with free ones, and a command that names any other address is not run.
STAND_INS = [
    (r"(?<=--model )(Qwen/\S+|llava-hf/\S+|\./my-checkpoint|MODEL)", "{0.model}"),
    (r"\b(other|other-host):50051", "127.0.0.1:50051"),
    (r"\b(10\.0\.0\.1|pando-workers):50052", "127.0.0.1:50052"),
    (r"10\.0\.0\.2:50052", "localhost:50052"),
    (r"cdn\.example\.com|10\.0\.0\.7:9000", "127.0.0.1:8000"),
    (r"0\.0\.0\.0", "127.0.0.1"),
    (r"/var/cache/pando", "cache"),
    (r"\$TRACE", "requests.jsonl"),
    (r"--workload chat", "--workload chat --requests 300"),
    (r"--seeds 1000", "--seeds 2"),
    (r"(?<=--request-id )ID", "{0.request_id}"),
    (r"LAYOUT", "{0.layout}"),
]

# Flags of other programs, which the text mentions without a command.
FOREIGN_FLAGS = {"--previous", "--shm-size"}

# What a page's Python blocks take for granted.
PRELUDES = {
    "docs/caching.md": """
from anthropic import Anthropic
client = Anthropic(base_url="http://127.0.0.1:8000", api_key="unused")
model, manual = client.models.list().data[0].id, "Hold the button for ten seconds."
""",
    "docs/vision.md": """
import base64
from pathlib import Path
from openai import OpenAI
client = OpenAI(base_url="http://127.0.0.1:8000/v1", api_key="unused")
model = client.models.list().data[0].id
""",
}


def rules_for(example):
    return [
        (page, pattern, why)
        for page, pattern, why in [*RUN_ELSEWHERE, *NOT_RUN]
        if re.fullmatch(page, example.page) and re.search(pattern, example.text)
    ]
