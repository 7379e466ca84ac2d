"""Run an encoder over many samples, on threads or on a Ray cluster."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any

from spixgraph.core.arrays import as_count
from spixgraph.core.extras import need
from spixgraph.datasets.encoder import EmptyImageError, Encoded, Encoder, Job

# Past this many threads, they wait for the interpreter and only hold more images in memory.
_MOST_DEFAULT_THREADS = 8
# Samples go out in chunks of about this much work: long enough to hide the hand-over, short enough to lose.
_CHUNK_SECONDS, _LARGEST_CHUNK = 0.04, 128

Outcome = Encoded | str  # A record, or why there is none.
Submit = Callable[[Encoder, list[Job]], Future[Any]]


class Unused(str):
    """Why an image rightly has no graph."""


def attempt(encoder: Encoder, job: Job) -> Outcome:
    try:
        return encoder(job)
    except EmptyImageError as error:
        return Unused(error)
    except ValueError as error:
        return str(error)
    except (MemoryError, FileNotFoundError) as error:
        return str(error) or "there is not enough memory for it."


def _encode_chunk(encoder: Encoder, jobs: list[Job]) -> tuple[list[Outcome], float]:
    start = time.perf_counter()
    return [attempt(encoder, job) for job in jobs], time.perf_counter() - start


def encode_all(encoder: Encoder, jobs: Iterator[Job], submit: Submit, workers: int) -> Iterable[tuple[Job, Outcome]]:
    """Each job with its outcome, in order, with a bounded number under way."""
    waiting: deque[tuple[list[Job], Future[Any]]] = deque()
    size = 1
    while True:
        while len(waiting) < 4 * workers and (chunk := list(islice(jobs, size))):
            waiting.append((chunk, submit(encoder, chunk)))
        if not waiting:
            return
        chunk, future = waiting.popleft()
        outcomes, seconds = future.result()
        size = max(1, min(int(_CHUNK_SECONDS * len(chunk) / max(seconds, 1e-6)), 2 * size, _LARGEST_CHUNK))
        yield from zip(chunk, outcomes, strict=True)


@contextmanager
def thread_workers(workers: int | None) -> Iterator[tuple[Submit, int]]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, _MOST_DEFAULT_THREADS) if workers is None else as_count(workers, "workers")
    pool = ThreadPoolExecutor(count)
    try:
        yield (lambda encoder, jobs: pool.submit(_encode_chunk, encoder, jobs)), count
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def ray_workers(address: str, workers: int | None) -> Iterator[tuple[Submit, int]]:
    """Tasks on a running cluster. Ray runs a task again when its worker dies; only the caller writes."""
    ray = need("ray", "ray")
    if address == "local":  # Ray would start a cluster with its own defaults: open ports and usage reports.
        raise ValueError("the Ray address is 'local'. Start a cluster and pass its address, or use threads.")
    ours = not ray.is_initialized()
    if ours:
        ray.init(address=address)
    try:
        task = ray.remote(max_retries=5)(_encode_chunk)
        cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        count = cores if workers is None else as_count(workers, "workers")
        yield (lambda encoder, jobs: task.remote(encoder, jobs).future()), count
    except ray.exceptions.RayError as error:
        raise OSError(f"the Ray cluster failed; run the same build again to resume. The cause: {error}") from error
    finally:
        if ours:
            ray.shutdown()
