"""Running independent tasks, on this machine or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from permforest.runtime.dask_executor import DaskExecutor
from permforest.runtime.resources import get_thread_count, track_progress

if TYPE_CHECKING:
    from distributed import Client


class Executor(Protocol):
    @property
    def threads(self) -> int:
        """The threads for work that stays in this process."""

    def map_tasks[S, T, R](
        self,
        function: Callable[[S, T, int], R],
        shared: S,
        tasks: Sequence[T],
        label: str | None = None,
        affinities: Sequence[int] | None = None,
    ) -> Iterator[R]:
        """Yield `function(shared, task, threads)` for each task, in order. A `label` shows progress.

        `function` can be pickled, and its result does not depend on `threads`. Tasks with the same
        entry of `affinities`, in this call or another, prefer the same worker, which may have cached their data.
        """

    def share_data(self, shared: object) -> AbstractContextManager[None]:
        """Keep `shared`, and the tables that it has loaded, on the workers from one `map_tasks` to the next."""

    def get_worker_memory(self) -> int | None:
        """Return the bytes that the smallest worker may use, or None if no other process has a limit."""


@dataclass(frozen=True)
class LocalExecutor:
    """Runs one task at a time, on all threads."""

    threads: int

    def map_tasks[S, T, R](
        self,
        function: Callable[[S, T, int], R],
        shared: S,
        tasks: Sequence[T],
        label: str | None = None,
        affinities: Sequence[int] | None = None,
    ) -> Iterator[R]:
        return track_progress((function(shared, task, self.threads) for task in tasks), label, len(tasks))

    def share_data(self, shared: object) -> AbstractContextManager[None]:
        return nullcontext()

    def get_worker_memory(self) -> None:
        return None


def create_executor(n_jobs: int | None, client: "Client | None" = None) -> Executor:
    threads = get_thread_count(n_jobs)
    return LocalExecutor(threads) if client is None else DaskExecutor(client, threads)
