"""The clients of a soak: every API, ever new prompts and schemas, and bad manners."""

import asyncio
import contextlib
import json
import random
from collections import Counter

from tools.reliability_runs.client import Attempt, Client, Json, Request
from tools.reliability_runs.request_mix import RequestMix
from tools.reliability_runs.server import PATIENCE_SECONDS, Server

_PAGES = ("/metrics", "/status.json", "/readyz", "/v1/models", "/")
_HALF_REQUESTS = (
    b"",
    b"\x16\x03\x01 not a request\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b'POST /v1/completions HTTP/1.1\r\nContent-Length: 5000\r\n\r\n{"prompt": "',
)


class Visitors:
    def __init__(self, router: Server, seed: int) -> None:
        self.visits = 0
        # What went otherwise than it should, and how often.
        self.surprises: Counter[str] = Counter()
        self.client = Client(router)
        self._router = router
        self._mix = RequestMix(seed)
        self._dice = random.Random(seed)

    async def visit(self) -> None:
        shares = {
            self._ask: 50,
            self._ask_on_new_channel: 5,
            self._leave_early: 10,
            self._use_another_route: 15,
            self._tokenize_a_document: 5,
            self._ask_badly: 7,
            self._hang_up: 4,
            self._read_page: 4,
        }
        visitor = self._dice.choices(list(shares), list(shares.values()))[0]
        try:
            await asyncio.wait_for(visitor(), PATIENCE_SECONDS)
        except OSError as error:
            self.surprises[f"{visitor.__name__[1:]} ended with {error!r}"] += 1
        self.visits += 1

    async def _ask(self, client: Client | None = None) -> None:
        request = self._mix.draw()
        if self._dice.random() < 0.1:
            request = Request(request.route, request.body | {"cache_salt": self._mix.text(8, 8)})
        if error := (await (client or self.client).send(Attempt(request))).error:
            self.surprises[f"{request.route} gave {error}"] += 1

    async def _ask_on_new_channel(self) -> None:
        client = Client(self._router)
        async with client.channel:
            await self._ask(client)

    async def _leave_early(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._ask(), self._dice.uniform(0.0005, 0.01))

    async def _post(self, path: str, body: Json | bytes, expected: int = 200) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        async with self._router.call(path, data) as response:
            status, answer = response.status, await response.body()
        if status != expected:
            self.surprises[f"{path} gave {status}, not {expected}: {answer[:200]!r}"] += 1

    async def _use_another_route(self) -> None:
        prompt, stream = self._mix.prompt(), {"stream": self._dice.random() < 0.5}
        turns = {"messages": [{"role": "user", "content": prompt}]}
        bodies: dict[str, Json] = {
            "/v1/messages": {"model": "tiny", "max_tokens": 24, **turns, **stream},
            "/v1/messages/count_tokens": {"model": "tiny", **turns},
            "/v1/responses": {"input": prompt, "max_output_tokens": 24, **stream},
            "/generate": {"text": prompt, "sampling_params": {"max_new_tokens": 24}, **stream},
            "/v1/cache/explain": {"prompt": prompt},
        }
        await self._post(*self._dice.choice(list(bodies.items())))

    async def _tokenize_a_document(self) -> None:
        """These fill the router's cache of recent tokens within the warm-up."""
        await self._post("/tokenize", {"prompt": self._dice.randbytes(5000).hex()})

    async def _ask_badly(self) -> None:
        word = self._mix.text(5, 30)
        picture = {"type": "image_url", "image_url": {"url": self._dice.randbytes(30).hex()}}
        cases: list[tuple[str, Json | bytes, int]] = [
            ("/v1/completions", {"prompt": word, word: 1}, 400),
            ("/v1/completions", {"prompt": word, "model": word}, 404),
            ("/v1/completions", {"prompt": word, "regex": f"({word}"}, 400),
            ("/v1/completions", {"prompt": word * 500}, 400),
            ("/v1/completions", b"[" * 1000, 400),
            ("/v1/chat/completions", {"messages": [{"role": "user", "content": [picture]}]}, 400),
            (f"/{self._dice.getrandbits(64)}", {}, 404),
        ]
        await self._post(*self._dice.choice(cases))

    async def _hang_up(self) -> None:
        port = self._dice.choice((self._router.http_port, self._router.grpc_port))
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(self._dice.choice(_HALF_REQUESTS))
        await asyncio.sleep(0.05)
        writer.close()

    async def _read_page(self) -> None:
        page = self._dice.choice(_PAGES)
        if await self._router.get(page) is None:
            self.surprises[f"{page} failed"] += 1
