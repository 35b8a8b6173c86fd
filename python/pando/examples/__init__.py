"""Example programs, which are also the workloads of `pando bench`.

Each module has a program of its own name, and arguments for it in `SAMPLE`. To run one:

    python -m pando.examples judge --server 127.0.0.1:50051

On a model that takes them, `judge --image FILE` grades an essay about a picture, and
`video --video FILE` asks about a clip.
"""

NAMES = (
    "agent",
    "chat",
    "extraction",
    "few_shot",
    "judge",
    "rag",
    "self_consistency",
    "skeleton",
    "tree_of_thought",
)
