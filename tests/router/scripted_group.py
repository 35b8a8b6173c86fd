"""A stand-in for a worker group, for what a real one does only by chance or at an unknown time."""

import concurrent.futures
import contextlib
import queue
import threading

import grpc
import harness
import requests
from pando.v1 import transfer_pb2, transfer_pb2_grpc, worker_pb2_grpc
from pando.v1 import worker_pb2 as wire


class ScriptedGroup(worker_pb2_grpc.WorkerServicer, transfer_pb2_grpc.TransferServicer):
    """Answers "a", waits until `proceed` is set, and answers "b". Replace `script` for more."""

    def __init__(self, fingerprint=1, text=None, arithmetic="", **state):
        self.description = wire.DescribeResponse(
            model="scripted",
            fingerprint=fingerprint,
            epoch=1,
            context_tokens=4096,
            vocabulary_size=258,
            text=text,
            arithmetic=arithmetic,
        )
        self.runs = []  # (request, metadata, seconds left)
        self.layouts = []
        self.questions = []  # To FindPrefix.
        self.warms = []
        self.state = state  # Fields of every WatchResponse.
        self.ended = 0
        self.watches = 0
        self.reports = queue.Queue()  # Changes to the next WatchResponse.
        self.proceed = threading.Event()
        self.proceed.set()
        self.reporting = threading.Event()
        self.reporting.set()
        self.drained = False
        self.server = grpc.server(concurrent.futures.ThreadPoolExecutor(48))
        worker_pb2_grpc.add_WorkerServicer_to_server(self, self.server)
        transfer_pb2_grpc.add_TransferServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def refuse(self, code, message="scripted refusal"):
        def script(context):
            if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                context.set_trailing_metadata([("pando-ending", "ENDING_REFUSED")])
            context.abort(code, message)

        self.script = script

    @staticmethod
    def end(context, ending, code=grpc.StatusCode.UNAVAILABLE):
        context.set_trailing_metadata([("pando-ending", ending)])
        context.abort(code, "scripted ending")

    def drain(self):
        """Takes no more requests, and cuts short those that wait for `proceed`."""
        self.state["draining"] = True
        self.refuse(grpc.StatusCode.UNAVAILABLE)
        self.drained = True

    def restart(self):
        self.description.epoch = self.state["epoch"] = self.description.epoch + 1

    def set_waiting(self, count, *routers):
        """Reports so many waiting requests, and returns once the routers have heard."""
        self.state["load"] = {"waiting_requests": count}
        self.reports.put({})
        for router in routers:
            harness.wait_until(lambda router=router: self._waiting_as_seen_by(router) == count)

    def _waiting_as_seen_by(self, router):
        groups = requests.get(
            router.url + "/status.json", headers={"x-api-key": "root-key"}, timeout=60
        ).json()["groups"]
        return next(g["waiting_requests"] for g in groups if g["address"] == self.address)

    def script(self, context):
        yield self.chunk("a")
        while context.is_active() and not self.proceed.wait(0.01):
            if self.drained:
                self.end(context, "ENDING_STOPPED")
        yield self.chunk("b", "FINISH_REASON_STOP")

    @staticmethod
    def chunk(text, finish_reason=None):
        return wire.RunResponse(
            chunks=[{"choice": {"text": text, "finish_reason": finish_reason}}],
            usage={"prompt_tokens": 1, "cached_tokens": 0, "completion_tokens": 1},
        )

    def Describe(self, request, context):
        return self.description

    def Watch(self, request, context):
        # A queue of its own, or a stream that was cancelled could take this one's report.
        reports = self.reports = queue.Queue()
        self.watches += 1
        fields = {"snapshot": True}
        sequence = 0
        while context.is_active():
            if not self.reporting.wait(0.05):
                continue
            yield wire.WatchResponse(**{"epoch": 1, "sequence": sequence, **self.state, **fields})
            sequence += 1
            fields = {}
            with contextlib.suppress(queue.Empty):
                fields = reports.get(timeout=0.2)

    def Run(self, request, context):
        self.runs.append((request, dict(context.invocation_metadata()), context.time_remaining()))
        try:
            yield from self.script(context)
        finally:
            self.ended += 1

    def OutlineTree(self, request, context):
        return wire.OutlineTreeResponse()

    def FindPrefix(self, request, context):
        self.questions.append(request)
        return wire.FindPrefixResponse(miss="MISS_REASON_NEW")

    def AddLayout(self, request, context):
        self.layouts.append(request)
        return wire.AddLayoutResponse()

    def Warm(self, request, context):
        self.warms.append((request.source, request.handover))
        return transfer_pb2.WarmResponse(copied_tokens=100)


@contextlib.contextmanager
def routed(*groups, flags=(), ready=True, addresses=None):
    """Yields a router in front of `groups`, and stops them afterwards."""
    addresses = addresses or [group.address for group in groups]
    workers = [flag for address in addresses for flag in ("--worker", address)]
    try:
        with harness.Server("router", *workers, *flags, ready=ready) as router:
            if ready:
                harness.wait_until(
                    lambda: router.metric("pando_router_workers", state="ready") == len(groups)
                )
            try:
                yield router
            finally:
                for group in groups:
                    group.proceed.set()
    finally:
        for group in groups:
            group.server.stop(None)
