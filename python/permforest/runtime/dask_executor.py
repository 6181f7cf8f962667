"""Running tasks on a Dask cluster. Dask is optional, so it is imported only when a cluster is used."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from permforest.runtime.resources import track_progress

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Client, Future, SchedulerPlugin, WorkerPlugin

_CONNECT_TIMEOUT_SECONDS = 5
# Enough tasks in flight to keep every thread busy behind a slow one, and few enough that their results fit in memory.
_TASKS_PER_THREAD = 4
_MIN_TASKS_IN_FLIGHT = 16
_POLL_INTERVAL_SECONDS = 2
# A paused worker resumes if spilling or garbage collection frees enough memory.
_PAUSE_TIMEOUT_SECONDS = 30
_WORKER_MEMORY_FRACTION = 0.7  # By default, Dask pauses a worker at 0.8 of its limit.


@contextmanager
def connect_client(address: str | None) -> Iterator["Client | None"]:
    """Yield a Dask client of the scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError(
            'a cluster needs Dask, which is not installed: run pip install ".[dask]" in a clone of permforest'
        ) from error
    if not address.strip():
        raise ValueError(f"the scheduler's address is empty: {address!r}")  # Dask would start a local cluster
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client


class DaskExecutor:
    """Runs each task on one thread of a worker. Shared data is sent to each worker once."""

    def __init__(self, client: "Client", threads: int = 1) -> None:
        if not hasattr(client, "register_plugin"):
            raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
        self.threads = threads
        self._client = client
        self._plugin_names: dict[int, str] = {}  # by the identity of the data that `share_data` holds

    @contextmanager
    def share_data(self, shared: object) -> Iterator[None]:
        with _broadcast_data(self._client, shared) as name:
            self._plugin_names[id(shared)] = name
            try:
                yield
            finally:
                del self._plugin_names[id(shared)]

    def map_tasks[S, T, R](
        self,
        function: Callable[[S, T, int], R],
        shared: S,
        tasks: Sequence[T],
        label: str | None = None,
        affinities: Sequence[int] | None = None,
    ) -> Iterator[R]:
        return track_progress(self._submit_tasks(function, shared, tasks, affinities), label, len(tasks))

    def get_worker_memory(self) -> int | None:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [int(_WORKER_MEMORY_FRACTION * worker["memory_limit"]) for worker in workers if worker["memory_limit"]]
        return min(limits, default=None)

    def _submit_tasks[S, T, R](
        self, function: Callable[[S, T, int], R], shared: S, tasks: Sequence[T], affinities: Sequence[int] | None
    ) -> Generator[R]:
        """Closing the iterator cancels the remaining tasks."""
        client, plugin_name = self._client, self._plugin_names.get(id(shared))
        with nullcontext(plugin_name) if plugin_name else _broadcast_data(client, shared) as name:
            from cloudpickle import dumps
            from distributed import KilledWorker

            from permforest.runtime.dask_plugins import run_task

            key = f"{_get_function_name(function)}-{uuid4().hex}"
            pending_tasks = enumerate(tasks)
            futures: deque[Future[Any]] = deque()
            # The function can hold large arrays. As the result of a task, it is sent to each worker only once.
            pickled_function = client.submit(bytes, dumps(function), key=f"function-{uuid4().hex}")
            try:
                _wait_until_done(client, pickled_function)
                for _ in tasks:
                    thread_counts = client.nthreads()
                    max_in_flight = max(_MIN_TASKS_IN_FLIGHT, _TASKS_PER_THREAD * sum(thread_counts.values()))
                    for index, task in islice(pending_tasks, max(0, max_in_flight - len(futures))):
                        # Dask would search a task that is not pickled for keys and calls.
                        arguments = name, pickled_function, dumps(task)
                        placement = _choose_placement(sorted(thread_counts), affinities[index]) if affinities else {}
                        futures.append(
                            client.submit(run_task, *arguments, key=(key, index), priority=-index, **placement)
                        )
                    _wait_until_done(client, futures[0])
                    result = futures[0].result()
                    futures.popleft().release()
                    yield result
            except KilledWorker as error:
                raise ChildProcessError("several workers died on the same task: they may need more memory") from error
            except CancelledError as error:
                raise ConnectionError(f"the cluster cancelled the job: {error}") from error
            finally:
                _run_cleanup(client, client.cancel, [*futures, pickled_function])


def _get_function_name(function: Callable[..., object]) -> str:
    return _get_function_name(function.func) if isinstance(function, partial) else function.__name__.strip("_")


def _choose_placement(addresses: list[str], affinity: int) -> dict[str, Any]:
    """Return the options of `Client.submit` that prefer one worker. Another takes the task if that one dies."""
    return {"workers": [addresses[affinity % len(addresses)]], "allow_other_workers": True} if addresses else {}


def _wait_until_done(client: "Client", future: "Future[Any]") -> None:
    """Raise `MemoryError` if paused workers block `future`: Dask would wait forever."""
    unblocked_time = time.monotonic()
    while not future.done():
        try:
            future.exception(timeout=_POLL_INTERVAL_SECONDS)  # a timeout on `result` would also abort a slow transfer
        except TimeoutError:
            if not (addresses := _find_blocking_workers(client, future.key)):
                unblocked_time = time.monotonic()
            elif time.monotonic() - unblocked_time > _PAUSE_TIMEOUT_SECONDS:
                raise MemoryError(
                    f"the worker at {addresses[0]} has been paused near its memory limit for "
                    f"{_PAUSE_TIMEOUT_SECONDS} seconds, and blocks the job: give each worker more memory"
                ) from None


def _find_blocking_workers(client: "Client", key: "Key") -> list[str]:
    """Return the addresses of the workers that could run the task `key`, if all are paused and execute nothing."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    stalled = {
        address
        for address, worker in workers.items()
        if worker["status"] == "paused" and not worker["metrics"].get("task_counts", {}).get("executing")
    }
    if not stalled:
        return []
    # A task that is already assigned may stay with its worker while others are idle.
    candidates = [address for address, keys in client.processing().items() if key in keys] or list(workers)
    return candidates if stalled.issuperset(candidates) else []


@contextmanager
def _broadcast_data(client: "Client", shared: object) -> Iterator[str]:
    """Put `shared` on every worker, under the name that is yielded."""
    from cloudpickle import dumps

    from permforest.runtime.dask_plugins import CleanupPlugin, SharedDataPlugin

    name = f"permforest-{uuid4().hex}"
    try:
        _register_plugin(client, CleanupPlugin(name, client.id))
        _register_plugin(client, SharedDataPlugin(name, dumps(shared)))
        yield name
    finally:
        _run_cleanup(client, client.unregister_worker_plugin, name)
        _run_cleanup(client, client.unregister_scheduler_plugin, name)


def _register_plugin(client: "Client", plugin: "SchedulerPlugin | WorkerPlugin") -> None:
    try:
        client.register_plugin(plugin)
    except OSError:
        client.register_plugin(plugin)  # a worker died during the call; the scheduler has since removed it
    except ImportError as error:
        raise ValueError(f"the scheduler and every worker need this version of permforest: {error}") from error


def _run_cleanup[T](client: "Client", cleanup: Callable[[T], object], argument: T) -> None:
    """Call `cleanup(argument)`. A closed cluster or an unregistered plugin must not mask the result or first error."""
    if client.status == "running":
        with suppress(OSError, ValueError):
            cleanup(argument)
