"""The BPF programs, maps and links that a process holds, and whether the kernel still has them."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import struct
from pathlib import Path

SYS_BPF = 321
GET_NEXT_KEY = 4
GET_FD_BY_ID = {"prog": 13, "map": 14, "link": 30}
HASH_TYPES = {1, 5, 9, 10}

LIBC = ctypes.CDLL(None, use_errno=True)


def bpf(command: int, attributes: bytes) -> int:
    """Returns a negative errno on failure."""
    result: int = LIBC.syscall(SYS_BPF, command, attributes, len(attributes))
    return result if result >= 0 else -ctypes.get_errno()


def open_object(kind: str, number: int) -> int:
    return bpf(GET_FD_BY_ID[kind], struct.pack("III", number, 0, 0))


def descriptions(pid: int) -> list[str]:
    """What the kernel says of each descriptor that stays open while they are read."""
    texts = []
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            texts.append(file.read_text())
        except FileNotFoundError:
            pass
    return texts


def held_by(pid: int) -> set[tuple[str, int]]:
    found = re.findall(r"^(prog|map|link)_id:\s+(\d+)", "".join(descriptions(pid)), re.M)
    return {(kind, int(number)) for kind, number in found}


def exists(kind: str, number: int) -> bool:
    fd = open_object(kind, number)
    if fd >= 0:
        os.close(fd)
    assert fd >= 0 or fd == -errno.ENOENT, os.strerror(-fd)
    return fd >= 0


def count_keys(number: int, key_size: int) -> int:
    fd, key = open_object("map", number), ctypes.create_string_buffer(key_size)
    count, address = 0, ctypes.addressof(key)
    while bpf(GET_NEXT_KEY, struct.pack("IxxxxQQ", fd, address if count else 0, address)) == 0:
        count += 1
    os.close(fd)
    return count


def hash_entries(pid: int) -> int:
    """How many keys there are in all the hash maps of a process."""
    maps = [dict(re.findall(r"^(\w+):\s+(\d+)$", text, re.M)) for text in descriptions(pid)]
    return sum(count_keys(int(one["map_id"]), int(one["key_size"]))
               for one in maps if int(one.get("map_type", 0)) in HASH_TYPES)
