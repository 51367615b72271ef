"""The examples and the limits in man/etr-lang.7 are true."""

import re
import shutil
import subprocess

import pytest

from harness import ROOT

pytestmark = pytest.mark.host_only

PAGE = ROOT / "man" / "etr-lang.7"
ESCAPES = {r"\e": "\\", r"\-": "-", r"\(aq": "'", r"\(ha": "^"}
# They alternate: a script, then what it prints.
BLOCKS = [re.sub("|".join(map(re.escape, ESCAPES)), lambda escape: ESCAPES[escape[0]], block)
          for block in re.findall(r"^\.EX\n(.*?)^\.EE$", PAGE.read_text(), re.M | re.S)]


@pytest.mark.live
@pytest.mark.parametrize("at", range(0, len(BLOCKS), 2))
def test_an_example_prints_what_the_page_says(etr, at):
    result = etr.run("-q", "-e", BLOCKS[at])
    assert (result.lines, result.stderr) == (BLOCKS[at + 1].splitlines(), "")


def test_the_page_states_every_limit():
    limits = re.findall(r"LIMIT_\w+ = (.*?),", (ROOT / "src/lang/limits.h").read_text())
    stated = re.findall(r"^\.TP\n(.*)", PAGE.read_text().split(".SH LIMITS")[1], re.M)
    assert sorted(stated) == sorted(limit.replace("<< 20", "MiB") for limit in limits)


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_page_formats_without_warnings():
    done = subprocess.run(["groff", "-man", "-ww", "-z", PAGE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
