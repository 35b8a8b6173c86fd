"""Seeded requests of many kinds, each of which has exactly one right answer."""

import base64
import io
import json
import random
import string

from PIL import Image

from tools.reliability_runs.client import Json, Request

_SHARED_PREFIXES = 24
_STREAM = {"stream": True, "stream_options": {"include_usage": True}}


class RequestMix:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        # Some are long enough for one group to pull from another.
        self._prefixes = [self.text(40, 600) for _ in range(_SHARED_PREFIXES)]

    def draw(self) -> Request:
        kinds = (self._completion, self._chat, self._generate, self._score, self._program)
        return self._random.choices(kinds, weights=(28, 22, 44, 2, 4))[0]()

    def bulky(self) -> Request:
        """A stream of megabytes, which sockets cannot hold for a client that stops reading."""
        body = {"messages": [{"role": "user", "content": self.text(5, 20)}], **_STREAM}
        body |= {"n": 8, "max_tokens": 400, "ignore_eos": True, "seed": 1}
        return Request("/v1/chat/completions", body | {"logprobs": True, "top_logprobs": 20})

    def text(self, shortest: int, longest: int) -> str:
        length = self._random.randint(shortest, longest)
        return "".join(self._random.choices(string.ascii_lowercase + "    é", k=length))

    def prompt(self) -> str:
        shared = self._random.choice(self._prefixes) if self._one_in(2) else ""
        return shared + self.text(1, 40)

    def picture(self) -> bytes:
        """Half of them are one of four."""
        pixels = random.Random(self._random.randrange(4)) if self._one_in(2) else self._random
        file = io.BytesIO()
        Image.frombytes("RGB", (12, 9), pixels.randbytes(12 * 9 * 3)).save(file, "PNG")
        return file.getvalue()

    def schema(self) -> Json:
        """One that no group has compiled before. Its names are forced text."""
        properties = {
            self.text(4, 12): {"type": "string", "maxLength": 20},
            self.text(4, 12): {"enum": [self.text(3, 9), self.text(3, 9)]},
            self.text(4, 12): {"type": "array", "items": {"type": "boolean"}, "maxItems": 4},
        }
        closed = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}

    def _one_in(self, count: int) -> bool:
        return self._random.randrange(count) == 0

    def _sampling(self) -> Json:
        choose = self._random.choice
        fields: Json = {"seed": self._random.getrandbits(48), "n": choose((1, 1, 1, 1, 2, 3))}
        fields |= {"max_tokens": self._random.randint(8, 96), "temperature": choose((0, 0.3, 1, 1))}
        penalties = {"presence_penalty": 1, "frequency_penalty": 0.5}
        return fields | choose(
            ({}, {}, {"top_p": 0.8}, {"top_k": 20}, {"repetition_penalty": 1.3}, penalties)
        )

    def _form(self) -> Json:
        """What ends or constrains the output."""
        kind = self._random.choice(("stop", "stop", "regex", "schema", "free", "free", "free"))
        if kind == "stop":
            # Among three letters, the start of a stop string is nearly always being held back.
            stops = ["".join(self._random.choices("abc", k=length)) for length in (4, 5)]
            return {"stop": stops, "logit_bias": dict.fromkeys(b"abc", 30), "temperature": 1}
        if kind == "regex":
            return {"regex": r"((thé|thè|東京|東北) is [α-ω]{2,5}, or \d+\. ){1,4}"}
        if kind == "schema":
            return {"json_schema": json.dumps(self.schema())}
        return {"ignore_eos": not self._one_in(3)}

    def _delivery(self) -> Json:
        return {} if self._one_in(3) else _STREAM

    def _completion(self) -> Request:
        body = self._sampling() | self._form() | self._delivery()
        # Log-probabilities show a fault in the KV that is too small to change a token.
        if not self._one_in(3):
            body["logprobs"] = self._random.choice((0, 0, 2))
        if self._one_in(12):
            return Request("/v1/completions", body | {"prompt": self.text(5, 40), "echo": True})
        prompt = [self.prompt(), self.prompt()] if self._one_in(10) else self.prompt()
        return Request("/v1/completions", body | {"prompt": prompt})

    def _chat(self) -> Request:
        body = self._sampling() | self._delivery() | {"logprobs": self._one_in(2)}
        parts: list[Json] = [{"type": "text", "text": self.prompt()}]
        if self._one_in(4):
            source = base64.b64encode(self.picture()).decode()
            parts.append({"type": "image_url", "image_url": {"url": source}})
        if self._one_in(6):
            tool = {"type": "function", "function": {"name": "note", "parameters": self.schema()}}
            body |= {"tools": [tool], "tool_choice": "required", "max_tokens": 200}
        else:
            body |= self._form()
        turn = {"role": "user", "content": parts}
        return Request("/v1/chat/completions", body | {"messages": [turn]})

    def _generate(self) -> Request:
        sampling = self._sampling() | self._form() | ({} if self._one_in(5) else {"logprobs": 1})
        method = "Inference/Generate" if self._one_in(3) else "Inference/GenerateStream"
        return Request(method, {"prompt": self.prompt(), "sampling": sampling})

    def _score(self) -> Request:
        candidates = [self.text(2, 12) for _ in range(3)]
        return Request("Inference/Score", {"prompt": self.prompt(), "candidates": candidates})

    def _program(self) -> Request:
        """A fork whose two branches each generate, and then a choice."""
        steps: list[Json] = [
            {"after": 0, "append": {"parts": [{"literal": self.prompt()}]}},
            {"after": 1, "fork": {"count": 2}},
            *({"after": 2, "gen": {"sampling": self._sampling() | {"n": None}}} for _ in range(2)),
            {"after": 2, "join": {"nodes": [3, 4]}},
            {"after": 5, "select": {"choices": [{"parts": [{"literal": c}]} for c in "xy"]}},
        ]
        nodes = [{"id": number, **step} for number, step in enumerate(steps, 1)]
        program = {"version": 1, "nodes": nodes, "result": len(nodes)}
        return Request("Inference/RunProgram", {"program": program, "defaults": {"logprobs": 0}})
