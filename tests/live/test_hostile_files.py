"""A damaged binary or perf map cannot crash etr, hang it, or lead it out of the target's root."""

import os
import random
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.host_only

BY_STACK = "uprobe:./callers:leaf { @[ustack(3)] = count(); }"


def sections(path):
    """{".text": (offset, size)}"""
    table = subprocess.check_output(["readelf", "-SW", path], text=True)
    return {name: (int(offset, 16), int(size, 16)) for name, offset, size
            in re.findall(r"\] (\.\S+) +\w+ +\w{16} (\w+) (\w+)", table)}


def scramble(path, names, seed):
    image, dice, where = bytearray(path.read_bytes()), random.Random(seed), sections(path)
    for offset, size in (where[name] for name in names):
        for _ in range(size // 16):
            image[offset + dice.randrange(size)] = dice.choice([0, 0x7f, 0x80, 0xff, seed])
    path.write_bytes(image)


@pytest.fixture
def libraries(program):
    program("callers.c", "-O2")
    return [program("callers.c", "-O2", "-DLIBRARY", "-shared", "-fPIC", name=name)
            for name in ("one.so", "two.so")]


@pytest.mark.parametrize("seed", range(3))
def test_a_running_library_with_damaged_tables(etr, libraries, seed):
    """The loader reads none of this."""
    scramble(libraries[0], [".eh_frame", ".symtab", ".strtab", ".debug_info"], seed)
    image = bytearray(libraries[1].read_bytes())
    headers = struct.unpack_from("<Q", image, 40)[0]
    image[headers:] = random.Random(seed).randbytes(len(image) - headers)
    libraries[1].write_bytes(image)
    result = etr.run("-e", BY_STACK, "-c", "./callers load")
    assert result.stdout.count("leaf+0") >= 1
    assert sum(map(int, re.findall(r"^\]: (\d+)$", result.stdout, re.M))) == 2


def test_a_file_that_is_emptied_before_its_symbols_are_read(etr, program, spawn):
    path = program("callers.c", "-O2")
    tracer = etr.start("-e", "uprobe:./callers:leaf { @[ustack(2)] = count(); }")
    spawn("./callers", "doomed").wait()
    os.truncate(path, 0)
    result = tracer.wait(status=1)
    assert "./callers was overwritten" in result.stderr
    assert re.fullmatch(r"@\[ 0x\w+ 0x\w+ \]: 1", " ".join(result.stdout.split()))


@pytest.mark.unprivileged
def test_a_name_that_stands_for_terabytes_is_left_mangled(etr, program):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    # Each parameter is a pair of the one before.
    name = "_Z1f1PIiiE" + "".join(f"S_IS{n}_S{n}_E" for n in digits)
    path = program("named.c")
    subprocess.run(["objcopy", f"--redefine-sym=call_all={name}", path], check=True)
    assert f"uprobe:./named:{name}" in etr.run("-l", "uprobe:./named:_Z1f*").lines
    etr.run("--check", "-e", "uprobe:./named:* { print(func); }")


class Jail:
    """A static program that generates code, in a root of its own."""

    def __init__(self, etr, program, spawn, folder):
        self.root = folder / "root"
        (self.root / "tmp").mkdir(parents=True)
        self.binary = Path(shutil.move(program("callers.c", "-O2", "-static"), self.root))
        self.etr, self.spawn = etr, spawn

    def frames(self, tamper):
        """Runs it, calls @tamper with its perf map and a line of that, and names its stack."""
        process = self.spawn("chroot", self.root, "/callers", "generate", 10**9)
        path = self.root / process.stdout.readline().strip().lstrip("/")
        line = path.read_text()
        path.unlink()
        tamper(path, line)
        script = "profile:hz:997 { @[ustack] = count(); if (++@n == 30) { exit(); } }"
        shown = self.etr.run("-e", script, "-p", process.pid).stdout
        hottest = shown.rpartition("@[\n")[2].partition("]: ")[0]
        return [line.strip().rpartition("+")[0] for line in hottest.split("\n")[:-1]]

    def generated(self, tamper):
        frames = self.frames(tamper)
        return frames[frames.index("generate") - 1]


@pytest.fixture
def jail(etr, program, spawn, tmp_path):
    return Jail(etr, program, spawn, tmp_path)


def test_a_perf_map_among_rubbish(jail):
    def write(path, line):
        with path.open("wb") as file:
            file.write(random.Random(1).randbytes(100000) + b"\n" + b"1 1 " + b"x" * 10**6 + b"\n")
            file.write(b"0 ffffffffffffffff all\n-1 -1 -\n" * 100000)
            file.write(line.replace("compiled", "clear\x1b[2J\rscreen").encode())
            file.truncate(1 << 40)

    assert jail.generated(write) == "clear?[2J?screen"


@pytest.mark.parametrize("kind", ["pipe", "link", "absolute folder", "relative folder"])
def test_a_perf_map_that_is_something_else(jail, tmp_path, kind):
    def plant(path, line):
        (tmp_path / path.name).write_text(line)
        if kind == "pipe":
            os.mkfifo(path)
        elif kind == "link":
            path.symlink_to(tmp_path / path.name)
        else:
            path.parent.rmdir()
            path.parent.symlink_to(tmp_path if kind == "absolute folder" else "..")

    assert jail.generated(plant) == ""


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_debug_link_is_followed_only_inside_the_root(jail, tmp_path, is_inside):
    outside = tmp_path / "debug"
    folder = jail.root / outside.relative_to("/") if is_inside else outside
    folder.mkdir(parents=True)
    debug = folder / "callers.debug"
    subprocess.run(["objcopy", "--only-keep-debug", jail.binary, debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", jail.binary], check=True)
    (jail.root / ".debug").symlink_to(outside)
    assert ("generate" in jail.frames(lambda path, line: None)) == is_inside
