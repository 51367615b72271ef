"""What the benchmarks share: rows, timing, and running a tracer in the background."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
ETR = str(Path(os.environ.get("ETR_BUILD", ROOT / "build")).resolve() / "etr")


class BenchError(Exception):
    """A measurement could not be made, or what was measured did not do its work."""


@dataclass
class Row:
    work: str
    ours: str
    against: str
    result: str
    target: str = "none"
    is_met: bool = True

    @classmethod
    def at_most(cls, limit: float, ratio: float, work: str, ours: str, against: str) -> Row:
        return cls(work, ours, against, f"{ratio:.2f}x", f"at most {limit}x", ratio <= limit)

    @classmethod
    def faster(cls, least: float | None, work: str, ours: float, peer: str, theirs: float) -> Row:
        """Compares two times in seconds."""
        ratio = theirs / ours
        row = cls(work, f"{ours:.2f} s", f"{theirs:.2f} s, {peer}",
                  f"{ratio:.2f}x faster" if ratio >= 1 else f"{1 / ratio:.2f}x slower")
        if least:
            row.target, row.is_met = f"at least {least}x faster", ratio >= least
        return row


@dataclass
class Bench:
    folder: Path  # where the commands run
    rounds: int

    def run(self, command: Sequence[str], output: str = os.devnull) -> float:
        """Runs a command to its end, and returns the seconds that it took."""
        with open(self.folder / output, "wb") as out:
            start = time.perf_counter()
            done = subprocess.run(command, cwd=self.folder, stdout=out, stderr=subprocess.PIPE)
            seconds = time.perf_counter() - start
        if done.returncode:
            raise BenchError(f"{' '.join(command)}\n{done.stderr.decode(errors='replace')}")
        return seconds

    def build(self, source: str, name: str, *flags: str) -> str:
        """Compiles a file of tests/programs, and returns the path to run."""
        self.run(["gcc", *flags, "-o", name, str(ROOT / "tests" / "programs" / source)])
        return f"./{name}"

    @contextmanager
    def tracing(self, command: Sequence[str], ready: str,
                kept: Path | None = None) -> Iterator[int]:
        """Runs a tracer around the block, from when it says @ready. Gives its process id."""
        with kept.open("a+b") if kept else tempfile.TemporaryFile("a+b") as log:
            def said() -> str:
                return os.pread(log.fileno(), 1 << 16, 0).decode(errors="replace")

            tracer = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
            try:
                while ready not in said():
                    if tracer.poll() is not None:
                        raise BenchError(f"{' '.join(command)}\n{said()}")
                    time.sleep(0.01)
                yield tracer.pid
            finally:
                tracer.send_signal(signal.SIGINT)
                tracer.wait()
            if tracer.returncode:
                raise BenchError(f"{' '.join(command)}\n{said()}")

    def medians(self, contenders: Mapping[str, Callable[[], float]],
                is_close: bool = False) -> dict[str, float]:
        """They take turns, so that a busy spell hits them alike. A close race gets more rounds."""
        rounds = [{name: measure() for name, measure in contenders.items()}
                  for _ in range(self.rounds * (5 if is_close else 1))]
        return {name: median(results[name] for results in rounds) for name in contenders}


def peak_memory(pid: int) -> int:
    """The most resident memory that a running process has had, in KiB."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
