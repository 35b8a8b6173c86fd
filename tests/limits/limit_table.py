"""A request of any size for each row of docs/limits.md's first table, which has the numbers."""

import contextlib
import dataclasses
import http.client
import json
import re
import resource
import time
from collections.abc import Callable

import grpc
import harness
import psutil

MEMORY_CAP = 2 * 10**9
GZIP = " with gzip"  # After a gRPC method, has its request compressed.
CHAT = "/v1/chat/completions"
USER = {"role": "user", "content": "x"}

_section = (harness.ROOT / "docs/limits.md").read_text().partition("Further limits")[0]
LIMITS = {
    name: int(number.replace(",", ""))
    for name, number in re.findall(r"^\| (.+?) \| ([\d,]+) \|", _section, re.MULTILINE)
}


@dataclasses.dataclass
class Case:
    row: str
    path: str  # An HTTP route, or a gRPC method of pando.v1.
    build: Callable[[int], bytes]
    far: int  # A size far past the limit.
    status: int | str | None = None  # Of a refusal, unless it is 400 or INVALID_ARGUMENT.
    words: str | None = None  # How the refusal names the limit, unless by its number.

    @property
    def is_http(self):
        return self.path.startswith("/")

    @property
    def name(self):
        return f"{self.row} ({self.path})"

    @property
    def limit(self):
        return LIMITS[self.row]

    def refuses(self, answer):
        """Whether `answer` is this limit's refusal."""
        status = self.status or (400 if self.is_http else "INVALID_ARGUMENT")
        named = (self.words or str(self.limit)) in answer.text.replace(",", "")
        return answer.status == status and named


@dataclasses.dataclass
class Answer:
    status: int | str
    text: str
    seconds: float

    @property
    def ok(self):
        return self.status in (200, "OK")


def send(router, path, payload):
    """`payload` is a body or a serialized message. For GET /healthz it is the request's head."""
    start = time.monotonic()
    status, text = (_send_http if path.startswith("/") else _send_grpc)(router, path, payload)
    return Answer(status, text[:1000], time.monotonic() - start)


def _send_http(router, path, payload):
    refused_early = contextlib.suppress(ConnectionError)  # The answer can still be read.
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", router.http_port, 200)) as link:
        if path == "/healthz":
            with refused_early:
                link.send(payload)
            response = http.client.HTTPResponse(link.sock)
            response.begin()
        else:
            with refused_early:
                link.request("POST", path, payload)
            response = link.getresponse()
        return response.status, response.read().decode()


def _send_grpc(router, path, payload):
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    compression = grpc.Compression.Gzip if path.endswith(GZIP) else None
    with grpc.insecure_channel(router.address, options, compression) as channel:
        try:
            list(channel.unary_stream(f"/pando.v1.{path.removesuffix(GZIP)}")(payload, timeout=200))
        except grpc.RpcError as error:
            return error.code().name, error.details()
    return "OK", ""


@contextlib.contextmanager
def capped_cluster(worker):
    """A router that cannot allocate more than MEMORY_CAP, and one group."""
    with harness.cluster(worker) as router:
        psutil.Process(router.process.pid).rlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        yield router


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    """A protobuf field of text, a message or a packed list."""
    return varint(number << 3 | 2) + varint(len(content)) + content


def padded(message, size, number):
    """`message` with a further field of text, such that it has `size` bytes."""
    room = size - len(message)
    return message + field(number, b"x" * (room - 1 - len(varint(room - 1 - len(varint(room))))))


def body(**fields):
    return json.dumps({"max_tokens": 0, **fields}).encode()


def with_metadata(value):
    """A request of 4 values besides `value`, of which one is an object. The value has no effect."""
    return b'{"prompt": "x", "max_tokens": 0, "user": "", "metadata": %s}' % value


def repeated(item, count):
    return b"[" + (item + b",") * (count - 1) + item + b"]"


def head(size):
    start = b"GET /healthz HTTP/1.1\r\nhost: pando\r\nfiller: "
    return start + b"x" * (size - len(start) - 4) + b"\r\n\r\n"


def tools(count, name="t{}"):
    return [{"type": "function", "function": {"name": name.format(i)}} for i in range(count)]


def http_cases():
    def complete(row, far, fields, **refusal):
        return Case(
            row, "/v1/completions", lambda n: body(**{"prompt": "x", **fields(n)}), far, **refusal
        )

    def tokenize(row, far, fields, **refusal):
        return Case(row, "/tokenize", lambda n: json.dumps(fields(n)).encode(), far, **refusal)

    def shape(row, far, value):
        return Case(row, "/v1/completions", lambda n: with_metadata(value(n)), far)

    pinned = USER | {"cache_control": {"type": "ephemeral"}}
    count = b'{"model": "tiny", "messages": [{"role": "user", "content": "%s"}]}'
    return [
        Case(
            "Bytes of a request",
            "/v1/completions",
            lambda n: body(prompt="x").ljust(n),
            200 << 20,
            413,
            "67.1 MB",
        ),
        Case(
            "Bytes of text",
            "/v1/messages/count_tokens",
            lambda n: count % (b"x" * (n - len("user") - 1)),
            63 << 20,
            413,
        ),
        Case("Bytes of HTTP headers", "/healthz", head, 8 << 20, 431, "32.8 kB"),
        shape("Depth of JSON", 30_000_000, lambda n: b"[" * (n - 1) + b"]" * (n - 1)),
        shape("Values in JSON", 30_000_000, lambda n: repeated(b"0", n - 5)),
        shape("Objects and lists in JSON", 20_000_000, lambda n: repeated(b"{}", n - 2)),
        tokenize("Tools", 30_000, lambda n: {"messages": [USER], "tools": tools(n)}),
        tokenize(
            "Bytes of a tool's name",
            8_000_000,
            lambda n: {"messages": [USER], "tools": tools(1, "t" * n)},
        ),
        Case(
            "Variables for a template",
            CHAT,
            lambda n: body(messages=[USER], chat_template_kwargs={f"v{i}": 0 for i in range(n)}),
            500_000,
        ),
        complete("Prompts in a list", 1_000_000, lambda n: {"prompt": ["x"] * n}),
        complete("Choices, `n`", 2**31 - 1, lambda n: {"n": n, "max_tokens": 1}),
        complete("Alternatives, `logprobs`", 2**31 - 1, lambda n: {"logprobs": n, "max_tokens": 1}),
        complete("Stop strings", 1_000_000, lambda n: {"stop": ["x"] * n}),
        complete("Bytes of a stop string", 60 << 20, lambda n: {"stop": "x" * n}),
        complete("Bytes of `cache_salt`", 60 << 20, lambda n: {"cache_salt": "x" * n}),
        Case("Cache breakpoints", CHAT, lambda n: body(messages=[pinned] * n), 30_000),
        Case(
            "Modules in a layout",
            "/v1/cache/modules",
            lambda n: b'{"modules": %s}' % repeated(b'{"text": "x"}', n),
            60_000,
        ),
        complete("Bytes of a schema", 8_000_000, lambda n: {"json_schema": "{}".ljust(n)}),
        complete(
            "Values in a schema",
            1_300_000,
            lambda n: {"json_schema": json.dumps({"examples": [0] * (n - 2)})},
        ),
    ]


def grpc_cases():
    """The messages are written by hand, since the largest would take a library many seconds."""
    prompt = field(2, b"x")
    no_tokens = field(5, b"\x08\x00")
    message = field(3, field(1, b"user"))

    def generate(row, far, build, **refusal):
        return Case(row, "Inference/Generate", lambda n: no_tokens + build(n), far, **refusal)

    def sampling(row, far, build):
        return generate(row, far, lambda n: prompt + field(5, build(n)))

    def program(row, far, steps):
        def build(n):
            chain = steps(n)
            nodes = b"".join(
                field(4, b"\x08" + varint(i + 1) + b"\x10" + varint(i) + step)
                for i, step in enumerate(chain)
            )
            return field(2, b"\x08\x01" + nodes + b"\x28" + varint(len(chain)))

        return Case(row, "Inference/RunProgram", build, far)

    part = field(1, field(1, b"x"))
    # Of a field that is given several times, the last value counts.
    overridden = lambda n: padded(b"", n - len(no_tokens + prompt), 2) + prompt  # noqa: E731
    return [
        generate("Bytes of a request", 200 << 20, overridden, status="RESOURCE_EXHAUSTED"),
        Case(
            "Bytes of text",
            "Inference/Tokenize",
            lambda n: padded(b"", n, 2),
            63 << 20,
        ),
        generate("Fields in protobuf", 20_000_000, lambda n: prompt * (n - 2)),
        generate(
            "Nested messages in protobuf", 30_000_000, lambda n: prompt + field(9, b"") * (n - 1)
        ),
        Case(
            "Numbers in protobuf lists",
            "Inference/Detokenize",
            lambda n: field(2, b"x" * n),
            63 << 20,
        ),
        Case("Messages of a chat", "Inference/Tokenize", lambda n: message * n, 260_000),
        Case(
            "Candidates to score",
            "Inference/Score",
            lambda n: prompt + field(5, b"y") * n,
            1_000_000,
        ),
        sampling("Choices, `n`", 2**31 - 1, lambda n: b"\x68" + varint(n)),
        sampling("Alternatives, `logprobs`", 2**31 - 1, lambda n: b"\x70" + varint(n)),
        sampling("Stop strings", 1_000_000, lambda n: field(11, b"x") * n),
        sampling("Bytes of a stop string", 8_000_000, lambda n: field(11, b"x" * n)),
        generate("Bytes of `cache_salt`", 8_000_000, lambda n: prompt + field(6, b"x" * n)),
        Case(
            "Modules in a layout",
            "Cache/RegisterModules",
            lambda n: field(2, field(2, b"x")) * n,
            260_000,
        ),
        program("Nodes of a program", 100_000, lambda n: [field(5, b"")] * n),
        program("Branches of a program", 2**31 - 1, lambda n: [field(9, b"\x08" + varint(n))]),
        program("Parts of text in a program", 260_000, lambda n: [field(5, part * n)]),
        program(
            "Choices of a select",
            60_000,
            lambda n: [field(5, part), field(8, field(1, b"s") + field(2, part) * n)],
        ),
    ]


CASES = http_cases() + grpc_cases()
