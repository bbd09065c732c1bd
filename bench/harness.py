"""Timing and reporting that the benchmarks share."""

import contextlib
import os
import platform
import statistics
import time
from pathlib import Path

import eligo._simd


@contextlib.contextmanager
def one_core():
    """Keeps this thread, and every thread that a peer starts from it, on one core."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def best_of(repeats, job):
    """The least seconds that job() took, and what it last returned."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def describe_machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if "model name" in line), "")
    print(f"{model or platform.machine()}, {eligo._simd.instruction_set}, float32\n")


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


class Targets:
    """Collects ratios beside their targets. The exit status says whether all were met."""

    def __init__(self):
        self.results = []

    def add(self, name, ratio, target):
        self.results.append((name, ratio, target))

    def add_cells(self, name, ratios, worst, mean):
        self.add(f"{name}, worst cell", min(ratios), worst)
        self.add(f"{name}, geometric mean", statistics.geometric_mean(ratios), mean)

    def report(self):
        header("Work", "Measured", "Target", "")
        for name, ratio, target in self.results:
            row(name, f"{ratio:,.2f}×", f"{target:,}×", "met" if ratio >= target else "SHORT")
        return int(any(ratio < target for _, ratio, target in self.results))
