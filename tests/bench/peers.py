"""The tracers that etr is measured against, all from Debian's packages."""

import ctypes
import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable

from measure import ROOT, Bench, BenchError

TRIXIE = ROOT / ".cache" / "trixie"


def installed(program: str) -> str:
    path = shutil.which(program)
    if not path:
        raise BenchError(f"{program} is missing: apt-get install {program}")
    return path


def peak_of(bench: Bench, run: Callable[..., float]) -> float:
    """The peak of resident memory in MiB, of the command that @run starts after the given words.

    A child of this process would count this one's memory as its own, so GNU time starts it.
    """
    run(installed("time"), "-o", "peak", "-f", "%M")
    return int((bench.folder / "peak").read_text()) / 1024


@functools.cache
def bpftrace() -> list[str]:
    """The command for Debian 13's bpftrace, which runs here with its own loader and libraries."""
    program = TRIXIE / "usr" / "bin" / "bpftrace"
    if not program.exists():
        print(f"== Unpacking Debian 13 into {TRIXIE}", file=sys.stderr)
        TRIXIE.parent.mkdir(exist_ok=True)
        if subprocess.call([installed("debootstrap"), "--variant=minbase", "--include=bpftrace",
                            "trixie", str(TRIXIE)], stdout=sys.stderr):
            raise BenchError(f"debootstrap failed; remove {TRIXIE} before trying again")
    libraries = TRIXIE / "usr" / "lib" / "x86_64-linux-gnu"
    return [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries), str(program)]


@functools.cache
def mount_tracefs() -> None:
    """bpftrace needs it mounted. Where it is not, only this process and its children get it."""
    new_mount_namespace = 0x20000
    if os.path.exists("/sys/kernel/tracing/events"):
        return
    if ctypes.CDLL(None).unshare(new_mount_namespace):
        raise BenchError("cannot make a mount namespace for tracefs")
    subprocess.check_call(["mount", "--make-rslave", "/"])
    subprocess.check_call(["mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing"])


def version(command: list[str]) -> str:
    """`bpftrace 0.23.2`"""
    words = subprocess.check_output([*command, "--version"], text=True).split()
    return f"{words[0]} {words[1].lstrip('v')}"
