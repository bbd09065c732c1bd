"""Timing and reporting that the benchmarks share."""

import argparse
import contextlib
import os
import platform
import statistics
import sys
import time
import timeit
from pathlib import Path

import eligo._simd

TARGETS_HEADER = "| Work | Measured | Target | |\n| --- | --- | --- | --- |"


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
        print(TARGETS_HEADER)
        for name, ratio, target in self.results:
            row(name, f"{ratio:,.2f}×", f"{target:,}×", "met" if ratio >= target else "SHORT")
        return int(any(ratio < target for _, ratio, target in self.results))


def seconds_per_call(call, budget=0.12):
    """The best of several timings, each of enough calls to last some milliseconds."""
    call()
    once = best_of(1, call)[0]
    count = max(1, int(budget / 6 / max(once, 1e-7)))
    return min(timeit.repeat(call, number=count, repeat=6 if once < budget else 2)) / count


def compare(ours, peers):
    """The ratio to the fastest peer, and a cell that shows it after our microseconds per call."""
    times = {peer: seconds_per_call(call) for peer, call in peers.items()}
    fastest, own = min(times, key=times.get), seconds_per_call(ours)
    return times[fastest] / own, f"{figure(own * 1e6)} ({times[fastest] / own:.1f}×, {fastest})"


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def main(description, parts, **options):
    """Runs the parts named on the command line, each of which takes the targets to add to."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--quick", action="store_true", help="take fewer and smaller cases")
    for option, text in options.items():
        parser.add_argument("--" + option.replace("_", "-"), action="store_true", help=text)
    arguments, targets = parser.parse_args(), Targets()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {list(parts)}")
    describe_machine()
    for name in arguments.parts:
        parts[name](targets, arguments)
        print()
    sys.exit(targets.report())
