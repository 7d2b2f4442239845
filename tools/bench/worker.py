"""One contender in a process of its own, so that no two share a thread pool or an allocator."""

import importlib
import multiprocessing
import os
import signal
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from job import Array, Repeat, Workplace

# A module, and the function there that makes a Contender of a job.
Maker = tuple[str, str]

ROUND_SECONDS = 0.3
# Calls are timed in batches this long, which hides the clock and a GPU's wait.
SAMPLE_SECONDS = 0.005


class WorkerError(Exception):
    pass


def seconds_per_call(repeat: Repeat, calls: int) -> float:
    start = time.perf_counter()
    repeat(calls)
    return (time.perf_counter() - start) / calls


def calls_per_sample(repeat: Repeat, seconds: float) -> int:
    batch = 1
    while seconds_per_call(repeat, batch) * batch < seconds:
        batch *= 2
    return batch


def take_turn(repeat: Repeat, batch: int, seconds: float) -> list[float]:
    # The other contenders have emptied the caches.
    repeat(batch)
    deadline = time.perf_counter() + seconds
    samples = [seconds_per_call(repeat, batch)]
    while time.perf_counter() < deadline:
        samples.append(seconds_per_call(repeat, batch))
    return samples


def serve(name: str, maker: Maker, job: Workplace, driver: Connection) -> None:
    """Saves the output, then answers each request with one round's seconds per call."""
    # The table alone goes to stdout.
    os.dup2(2, 1)
    try:
        module, function = maker
        contender = getattr(importlib.import_module(module), function)(job)
        np.savez(job.folder / name, contender.output, *contender.gradients)
        contender.repeat(3)
        driver.send(None)
        batch = 0
        while driver.recv():
            batch = batch or calls_per_sample(contender.repeat, SAMPLE_SECONDS)
            driver.send(take_turn(contender.repeat, batch, ROUND_SECONDS))
    except ImportError as error:
        driver.send(WorkerError(str(error)))
    except Exception:
        driver.send(WorkerError(traceback.format_exc()))


class Worker:
    """The driver's end. The process is stopped between its turns, since idle thread pools spin."""

    def __init__(self, name: str, maker: Maker, job: Workplace) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(name, maker, job, far_end))
        self.process.start()
        far_end.close()
        self.samples: list[float] = []
        try:
            self.receive()
        except BaseException:
            self.close()
            raise
        self.outputs: list[Array] = list(np.load(job.folder / f"{name}.npz").values())

    def send_signal(self, number: signal.Signals) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)

    def receive(self) -> Any:
        try:
            answer = self.connection.recv()
        except EOFError:
            raise WorkerError("its process died") from None
        if isinstance(answer, WorkerError):
            raise answer
        self.send_signal(signal.SIGSTOP)
        return answer

    def run_round(self) -> None:
        self.send_signal(signal.SIGCONT)
        self.connection.send(True)
        self.samples += self.receive()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
