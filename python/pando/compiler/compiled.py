"""A program that has been traced or loaded."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pando import loop
from pando.backends.backend import Backend
from pando.backends.runtime import Runtime
from pando.compiler import drawing, saved
from pando.compiler.cluster_run import ClusterRun
from pando.compiler.graph import Graph
from pando.errors import CallError, Error, ProgramError
from pando.local_run import LocalRun
from pando.run import Run
from pando.runnable import Runnable
from pando.sampling import Settings


class Compiled(Runnable):
    """A graph. On a Runtime it runs in the cluster, as one RPC, and elsewhere in this process."""

    def __init__(self, graph: Graph, in_process: bool = False) -> None:
        self.name = graph.name
        self._graph = graph
        self._in_process = in_process
        self._main = {node.id for node in graph.main()}
        self._message = saved.to_message(graph)

    def __str__(self) -> str:
        return drawing.to_listing(self._graph)

    @property
    def arguments(self) -> dict[str, str | None]:
        """Each with its default, or None."""
        return dict(self._graph.arguments)

    def in_process(self) -> "Compiled":
        """The same program, which makes its calls from this process on a Runtime too."""
        return Compiled(self._graph, in_process=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the message `pando.v1.Program` as JSON, for `load` or for RunProgram."""
        Path(path).write_text(saved.to_json(self._graph), encoding="utf-8")

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.dot` file, or with Graphviz a picture such as `.svg` or `.png`."""
        content, kind = drawing.to_dot(self._graph).encode(), Path(path).suffix[1:]
        if kind != "dot":
            if not shutil.which("dot"):
                raise Error(f"drawing {path} needs Graphviz's `dot`; a .dot file does not")
            drawn = subprocess.run(["dot", f"-T{kind}"], input=content, capture_output=True)
            if drawn.returncode != 0:
                raise Error(f"cannot draw {path}: {drawn.stderr.decode(errors='replace').strip()}")
            content = drawn.stdout
        Path(path).write_bytes(content)

    def _new_run(self, backend: Backend, defaults: Settings, stream: bool) -> Run:
        if isinstance(backend, Runtime) and not self._in_process:
            return ClusterRun(backend, self._message, defaults)
        return LocalRun(backend, defaults, stream)

    def _body(self, run: Run, values: Sequence[Any], arguments: Mapping[str, Any]) -> None:
        run.arguments, run.media_arguments = self._graph.bind(values, arguments)
        if isinstance(run, ClusterRun):
            run.send()
        for node in self._graph.nodes.values():
            run.submit(node, is_main=node.id in self._main)

    def _before_batch(self, backend: Backend) -> None:
        # What is wrong will be raised by the programs' own calls.
        with contextlib.suppress(CallError):
            if not (prefix := self._graph.constant_prefix()).is_empty:
                loop.wait(backend.warm(prefix))


def load(path: str | os.PathLike[str]) -> Compiled:
    """Reads what `Compiled.save` wrote. Raises ProgramError if the graph is malformed."""
    try:
        return Compiled(saved.from_json(Path(path).read_bytes()))
    except ProgramError as error:
        raise ProgramError(f"{path}: {error}") from None
