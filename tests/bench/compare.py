#!/usr/bin/python3
"""Runs each case through Debian 13's bpftrace, and sorts the cases by how the two tracers differ.

A difference that differences.txt does not explain is shown, and gives status 1. Arguments limit the
run to the cases whose names or files hold one of them. It needs root.
"""

import difflib
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

import cases  # noqa: E402
import peers  # noqa: E402

# Probes that would reach beyond the case's own processes.
SYSTEM_WIDE = re.compile(r"\b(k|kr|kprobe|kretprobe|f|fr|fentry|fexit|kfunc|t|tracepoint|rt|"
                         r"rawtracepoint|p|profile|software|hardware|watchpoint|iter):[\w*]|"
                         r"\b(u|ur|U|uprobe|uretprobe|usdt):(?!\"?\./)")
# bpftrace 0.23 waits for a signal after BEGIN.
STOP = "\ninterval:ms:500 { exit(); }"


def explanations() -> dict[str, str]:
    """A reason starts a paragraph, and the indented lines after it name its cases."""
    found, reason = {}, ""
    for line in (HERE / "differences.txt").read_text().splitlines():
        if line.startswith("\t"):
            found[line.strip()] = reason
        elif line and not line.startswith("#"):
            reason = line
    return found


def run_peer(case: cases.Case) -> subprocess.CompletedProcess[str]:
    options = case.words("options")
    script = case.script + ("" if "-c" in options or "--check" in options else STOP)
    if "--check" in options:
        options.remove("--check")
        options += ["--test", "codegen"]
    env = {**os.environ, "TZ": "UTC", **dict(word.split("=", 1) for word in case.words("env"))}
    with tempfile.TemporaryDirectory() as folder:
        cases.prepare(case, Path(folder))
        return subprocess.run([*peers.bpftrace(), "-q", *options,
                               *(["-e", script] if case.script else []), *case.words("params")],
                              cwd=folder, env=env, text=True, errors="replace", timeout=120,
                              stdin=subprocess.DEVNULL, capture_output=True)


def without_gaps(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())


def judge(case: cases.Case) -> tuple[str, str]:
    """The verdict, and for a difference what it is. etr's side is what the case expects."""
    if SYSTEM_WIDE.search(case.script):
        return "not run: it probes the whole system", ""
    done = run_peer(case)
    status = int(case.settings.get("status", 0))
    refuses = done.returncode != 0 and not done.stdout.strip()
    if not case.needs_privileges and status:
        return ("both refuse", "") if refuses else ("", "bpftrace accepts it")
    if refuses and done.returncode != status and done.returncode > 0:
        return "bpftrace refuses it", ""
    expected, actual = without_gaps(case.sections.get("stdout", "")), without_gaps(done.stdout)
    if done.returncode == status and cases.matches(expected, actual):
        return "the same output and status", ""
    as_numbers = re.sub(r"\bfalse\b", "0", re.sub(r"\btrue\b", "1", expected))
    if done.returncode == status and cases.matches(as_numbers, actual):
        return "the same, but that a bool prints as 1 or 0 there", ""
    return "", "\n".join([f"status {status} and {done.returncode}", *difflib.unified_diff(
        expected.split("\n"), actual.split("\n"), "etr", "bpftrace", n=0, lineterm="")])


def main() -> int:
    explained, counts = explanations(), Counter[str]()
    for file in sorted(HERE.parent.glob("lang/*.cases")):
        for case in cases.parse(file):
            if sys.argv[1:] and not any(word in file.name + case.name for word in sys.argv[1:]):
                continue
            verdict, difference = judge(case)
            if difference and case.name not in explained:
                print(f"=== {case.name}\n{difference}", flush=True)
            counts[verdict or explained.get(case.name, "NOT EXPLAINED")] += 1
    for verdict, count in counts.most_common():
        print(f"{count:4} {verdict}")
    return int("NOT EXPLAINED" in counts)


if __name__ == "__main__":
    sys.exit(main())
