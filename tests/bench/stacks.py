"""User stacks: what taking one costs the program, and printing a map that has very many."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from measure import Bench, BenchError, Row
from scripts import READY, peer, tracers

KEYS = 60000
OUTPUT = "stacks.txt"


def stacks(bench: Bench) -> Iterator[Row]:
    # bpftrace needs frame pointers, and a process that is still there when it prints.
    program = bench.build("many_stacks.c", "many_stacks", "-O0")
    script = f"uprobe:{program}:leaf {{ @[ustack] = count(); }} {READY}"
    taking: dict[str, list[float]] = {name: [] for name in tracers()}

    def printing(name: str) -> float:
        """From the interrupt to the tracer's exit."""
        with subprocess.Popen([program, str(KEYS)], cwd=bench.folder, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
            def one_pass() -> float:
                assert target.stdin and target.stdout
                start = time.perf_counter()
                print(file=target.stdin, flush=True)
                target.stdout.readline()
                return time.perf_counter() - start

            command = ["env", "BPFTRACE_MAX_MAP_KEYS=65536", *tracers()[name], "-e", script]
            with bench.tracing(command, "Ready\n", bench.folder / OUTPUT):
                one_pass()
                taking[name].append(one_pass() / KEYS * 1e6)
                start = time.perf_counter()
            seconds = time.perf_counter() - start
        text = (bench.folder / OUTPUT).read_text()
        (bench.folder / OUTPUT).unlink()
        # bpftrace loses the few stacks that share a hash.
        if min(text.count(" leaf+0\n"), text.count(" main+")) < 0.99 * KEYS:
            raise BenchError(f"stacks are missing from the output of {name}")
        return seconds

    # bpftrace takes too long over this for several rounds.
    seconds = bench.medians({"etr": partial(printing, "etr")})["etr"]
    yield Row.faster(3, f"Printing a map of {KEYS:,} stacks", seconds, peer(), printing("bpftrace"))
    ours, theirs = median(taking["etr"]), median(taking["bpftrace"])
    yield Row("A uprobe that counts its stack of 22 frames", f"{ours:.1f} us",
              f"{theirs:.1f} us by frame pointers, {peer()}", f"{ours / theirs:.2f}x")
