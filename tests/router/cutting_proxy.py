"""Stands between a router and real groups as one group, and breaks off every answer."""

import collections
import concurrent.futures

import grpc
from pando.v1 import worker_pb2_grpc


def has_news(message, ended):
    """A group that takes over says again which choices have ended. That is no news."""
    return any(chunk.choice.index not in ended for chunk in message.chunks)


def keep_first_token(message):
    """Leaves what the group would have sent after one token, had it held all text back."""
    count = sum(len(chunk.choice.token_ids) for chunk in message.chunks)
    if count < 2:
        return
    first = next(i for i, chunk in enumerate(message.chunks) if chunk.choice.token_ids)
    del message.chunks[first + 1 :]
    choice = message.chunks[first].choice
    if len(choice.token_ids) > 1:
        del choice.token_ids[1:], choice.logprobs[1:]
        for field in ("text", "finish_reason", "stop_string"):
            choice.ClearField(field)
    message.usage.completion_tokens -= count - 1


class CuttingProxy(worker_pb2_grpc.WorkerServicer):
    """Each call goes to the next group in turn, and no call's status is passed on.

    `cut` is where a call is broken off: "token" after one token, a number after so many messages,
    and None nowhere. A prompt's first call is broken off before any choice.
    """

    def __init__(self, workers):
        self.channels = [grpc.insecure_channel(worker.address) for worker in workers]
        self.groups = [worker_pb2_grpc.WorkerStub(channel) for channel in self.channels]
        self.cut = None
        self.calls = collections.Counter()  # By request id, as is the next.
        self.ended = collections.defaultdict(set)
        self.server = grpc.server(concurrent.futures.ThreadPoolExecutor(16))
        worker_pb2_grpc.add_WorkerServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def close(self):
        self.server.stop(None)
        for channel in self.channels:
            channel.close()

    def Describe(self, request, context):
        return self.groups[0].Describe(request)

    def Watch(self, request, context):
        call = self.groups[0].Watch(request)
        context.add_callback(call.cancel)
        return call

    def AddLayout(self, request, context):
        return [group.AddLayout(request) for group in self.groups][0]  # noqa: RUF015

    def Run(self, request, context):
        earlier = self.calls[request.request_id]
        self.calls[request.request_id] += 1
        call = self.groups[earlier % len(self.groups)].Run(request)
        context.add_callback(call.cancel)
        if self.cut is None:
            yield from call
            return
        ended = self.ended[request.request_id]
        left = 1 if self.cut == "token" else self.cut
        for message in call:
            if message.chunks and not earlier:
                break
            if self.cut == "token":
                keep_first_token(message)
            left -= has_news(message, ended)
            ended |= {c.choice.index for c in message.chunks if c.choice.finish_reason}
            yield message
            if not left:
                break
        context.abort(grpc.StatusCode.UNAVAILABLE, "cut")
