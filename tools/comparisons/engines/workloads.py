"""What the engines are asked, as token ids. Outputs have fixed lengths, but for JSON records."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from tools.comparisons.engines.texts import RECORD_SCHEMA, Texts, record_prompt

Tokens = list[int]

PROGRAMS = ("few-shot", "agent", "self-consistency", "json")
MEASURES = {
    "decode": ("decode",),
    "prefill": ("prefill",),
    "serving": ("chats",),
    "programs": PROGRAMS,
}
DECODE_TOKENS = 128
PREFILL_TOKENS = 2000


@dataclass(frozen=True)
class Call:
    prompt: Tokens
    new_tokens: int  # Exactly so many, or with a schema at most.
    temperature: float = 0
    samples: int = 1
    schema: dict[str, Any] | None = None


# Gives each sample's tokens.
Generate = Callable[[Call], list[Tokens]]
Program = Callable[[Generate], object]


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    programs: list[Program]
    longest: int  # No sequence has more tokens.
    forks: int = 1  # The sequences that a program runs at once.
    turns: int = 1  # In each repeat.

    @property
    def sequences(self) -> int:
        return len(self.programs) * self.forks

    @property
    def context(self) -> int:
        """With a few tokens to spare, and rounded up as llama.cpp rounds it."""
        return ((self.longest + 4) // 256 + 1) * 256

    @property
    def kv_tokens(self) -> int:
        """Enough for an engine that shares nothing."""
        return self.sequences * self.context


def _ask(call: Call, generate: Generate) -> None:
    generate(call)


def _converse(parts: list[Tokens], new_tokens: int, generate: Generate) -> None:
    history: Tokens = []
    for part in parts:
        history = history + part
        history = history + generate(Call(history, new_tokens))[0]


def _vote(call: Call, ending: Tokens, generate: Generate) -> None:
    calls = [Call(call.prompt + reasoning + ending, 4) for reasoning in generate(call)]
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(generate, calls))


class Workloads:
    """A `scale` under 1 gives a shorter workload of the same kind, for a trial or a warm-up."""

    def __init__(self, tokenizer: Any, texts: Texts) -> None:
        self._tokenizer = tokenizer
        self._texts = texts

    def get(self, name: str, scale: float = 1) -> Workload:
        build = {
            "decode": self._decode,
            "prefill": self._prefill,
            "chats": self._chats,
            "few-shot": self._few_shot,
            "agent": self._agent,
            "self-consistency": self._self_consistency,
            "json": self._json,
        }
        return build[name](lambda full: max(1, round(full * scale)))

    def _encode(self, text: str) -> Tokens:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _decode(self, scaled: Callable[[int], int]) -> Workload:
        call = Call(self._encode(" Once upon a time")[:3], scaled(DECODE_TOKENS))
        description = f"one stream, 4 tokens in and {call.new_tokens} out"
        return Workload("decode", description, [partial(_ask, call)], DECODE_TOKENS + 3, turns=3)

    def _prefill(self, scaled: Callable[[int], int]) -> Workload:
        call = Call(self._encode(self._texts.solved(32))[: scaled(PREFILL_TOKENS) - 1], 1)
        description = f"{len(call.prompt) + 1:,} cold tokens in and 1 out"
        return Workload("prefill", description, [partial(_ask, call)], PREFILL_TOKENS)

    def _turns(self, first: str, second: str) -> list[Tokens]:
        """What the chat template puts before the first answer, and between it and the second."""
        if not self._tokenizer.chat_template:
            return [self._encode(f"\nUser: {turn}\nAssistant:") for turn in (first, second)]
        answer = "THE-FIRST-ANSWER"
        turns = [("user", first), ("assistant", answer), ("user", second)]
        text = self._tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in turns],
            add_generation_prompt=True,
            tokenize=False,
        )
        return [self._encode(part) for part in text.split(answer)]

    def _chats(self, scaled: Callable[[int], int]) -> Workload:
        asked, answered, chats = scaled(32), scaled(24), self._texts.chats
        conversations = [
            self._turns(*(self._tokenizer.decode(self._encode(turn)[:asked]) for turn in chat))
            for chat in (chats[i * len(chats) // 32] for i in range(32))
        ]
        return Workload(
            "chats",
            f"32 at once, of two turns, each up to {asked} tokens asked and {answered} answered",
            [partial(_converse, parts, answered) for parts in conversations],
            max(sum(map(len, parts)) for parts in conversations) + 2 * answered,
        )

    def _few_shot(self, scaled: Callable[[int], int]) -> Workload:
        examples = self._texts.solved(scaled(8))
        calls = [Call(self._encode(examples + self._texts.asked(i)), 16) for i in range(scaled(16))]
        return Workload(
            "few-shot",
            f"{len(calls)} questions behind the same {scaled(8)} worked examples, 16 tokens out",
            [partial(_ask, call) for call in calls],
            max(len(call.prompt) for call in calls) + 16,
        )

    def _agent(self, scaled: Callable[[int], int]) -> Workload:
        action, result = self._encode("\nAction:"), self._encode("\nResult: 96\nThought:")
        steps = [action, result, action, result, action][: 2 * scaled(3) - 1]
        starts = [
            self._encode(self._texts.solved(2) + self._texts.asked(i) + "\nThought:")
            for i in range(scaled(6))
        ]
        return Workload(
            "agent",
            f"{len(starts)} agents behind the same 2 examples, each {scaled(3)} steps of a "
            "thought and an action of 12 tokens, and a result",
            [partial(_converse, [start, *steps], 12) for start in starts],
            max(map(len, starts)) + sum(len(step) + 12 for step in steps) + 12,
        )

    def _self_consistency(self, scaled: Callable[[int], int]) -> Workload:
        ending, reasoning = self._encode("\n####"), scaled(48)
        prompts = [self._encode(self._texts.solved(2) + self._texts.asked(i)) for i in range(2)]
        return Workload(
            "self-consistency",
            f"2 questions behind the same 2 examples, each 5 samples of {reasoning} tokens and "
            "then an answer of 4",
            [partial(_vote, Call(prompt, reasoning, 0.7, 5), ending) for prompt in prompts],
            max(map(len, prompts)) + reasoning + len(ending) + 4,
            forks=5,
        )

    def _json(self, scaled: Callable[[int], int]) -> Workload:
        prompts = [self._encode(record_prompt(person)) for person in range(scaled(8))]
        return Workload(
            "json",
            f"{len(prompts)} records of ten fields, held to a schema, behind the same example",
            [partial(_ask, Call(prompt, 250, schema=RECORD_SCHEMA)) for prompt in prompts],
            max(map(len, prompts)) + 250,
        )
