"""What the tests of the bundled tools share: a workload to order about, and readers of output."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

import harness

SCRIPTS = harness.ROOT / "scripts"
TOOLS = sorted(file.stem for file in SCRIPTS.glob("*.etr"))
CPUS = sorted(os.sched_getaffinity(0))


class Workload:
    """A running programs/workload.c. Between commands it is asleep, and does nothing."""

    def __init__(self, etr: harness.Etr, process: subprocess.Popen[str]) -> None:
        self._etr, self._process = etr, process
        self.pid = process.pid
        self._await_answer()

    def _await_answer(self) -> None:
        assert self._process.stdout and self._process.stdout.readline() == "\n"
        call = Path(f"/proc/{self.pid}/syscall")
        harness.wait_until(lambda: call.read_text().startswith("0 0x0 "), "the workload to read")

    def do(self, name: str, argument: int = 0, times: int = 1) -> None:
        assert self._process.stdin
        print(name, times, argument, file=self._process.stdin, flush=True)
        self._await_answer()

    def watch(self, *words: harness.Word) -> harness.Running:
        """Starts a tool on it."""
        return self._etr.start("-p", self.pid, *words)

    def switches(self, kind: str = r"\w+") -> int:
        """How often its first thread has left a CPU: `voluntary`, `nonvoluntary` or both."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return sum(map(int, re.findall(rf"^{kind}_ctxt_switches:\s+(\d+)", status, re.M)))


def nanoseconds(text: str) -> float:
    """Reads what %T wrote."""
    parts = re.fullmatch(r"([\d.]+)(ns|us|ms|s)", text)
    assert parts, f"{text} is no duration"
    return float(parts[1]) * {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}[parts[2]]


def rows(result: harness.Result, heading: str) -> list[list[str]]:
    """The cells of the table with exactly that heading. Only the last may hold spaces."""
    lines = result.stdout.split("\n")
    start = [line.split() for line in lines].index(heading.split())
    body = lines[start + 1:lines.index("", start)]
    return [line.split(None, len(heading.split()) - 1) for line in body]


def histograms(result: harness.Result) -> dict[str, dict[int, int]]:
    """{"@name[key]": {lower bound: count}}, without the empty buckets."""
    found: dict[str, dict[int, int]] = {}
    for name, body in re.findall(r"^(@.*):\n((?:\[.*\|\n)+)", result.stdout, re.M):
        buckets = re.findall(r"^\[(\d+)([KMG]?).*? (\d+) \|", body, re.M)
        found[name] = {int(low) << 10 * " KMG".index(unit or " "): int(count)
                       for low, unit, count in buckets if count != "0"}
    return found


def totals(result: harness.Result) -> dict[str, int]:
    """The number of samples in each histogram."""
    return {name: sum(buckets.values()) for name, buckets in histograms(result).items()}


def with_stand_ins(tool: str, probes: dict[str, str], folder: Path) -> Path:
    """A copy of a tool, with other probes in place of those that this machine cannot feed."""
    text = (SCRIPTS / f"{tool}.etr").read_text()
    for real, other in probes.items():
        assert real in text
        text = text.replace(real, other)
    (folder / f"{tool}.etr").write_text(text)
    return folder / f"{tool}.etr"
