"""The code that runs on a Dask scheduler and its workers."""

import pickle
from threading import Lock
from typing import cast

import numpy as np
from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

from permforest import _core
from permforest.runtime.random_stream import compute_stream_fingerprint


class SharedDataPlugin(WorkerPlugin):
    """The pickled data that all tasks of a job share.

    The scheduler keeps a plugin and sends it once to each worker, including those that join later.
    Scattered data would be lost with the workers that held it.
    """

    def __init__(self, name: str, pickled_data: bytes) -> None:
        self.name = name
        self.version = _core.__version__
        self.numpy_version = np.__version__
        self.stream_fingerprint = compute_stream_fingerprint()
        self._pickled_data = pickled_data
        self._data: object = None

    def setup(self, worker: Worker) -> None:
        self._lock = Lock()

    def load_data(self) -> object:
        """Return the data. It is unpickled in a task, so that an exception fails the job and not the worker."""
        if self.version != _core.__version__:
            raise ValueError(
                f"the worker at {get_worker().address} has permforest {_core.__version__}, "
                f"and the job comes from {self.version}: install the same version everywhere"
            )
        with self._lock:
            if self._pickled_data:
                self._check_random_stream()
                self._data, self._pickled_data = pickle.loads(self._pickled_data), b""
            return self._data

    def _check_random_stream(self) -> None:
        if self.stream_fingerprint != compute_stream_fingerprint():
            raise ValueError(
                f"the worker at {get_worker().address} has NumPy {np.__version__}, whose random streams differ from "
                f"those of the client's NumPy {self.numpy_version}: install the same version everywhere"
            )


class CleanupPlugin(SchedulerPlugin):
    """Removes a job's data from the cluster when its client disconnects."""

    def __init__(self, name: str, client_id: str) -> None:
        self.name = name
        self._client_id = client_id

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client_id:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def run_task(plugin_name: str, pickled_function: bytes, pickled_task: bytes) -> object:
    """Use one thread: Dask runs as many tasks at once as the worker has threads."""
    plugin = cast(SharedDataPlugin, get_worker().plugins[plugin_name])
    shared = plugin.load_data()
    return pickle.loads(pickled_function)(shared, pickle.loads(pickled_task), 1)
