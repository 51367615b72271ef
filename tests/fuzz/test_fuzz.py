"""Each target takes all its seeds and kept inputs, and then a short run of new ones."""

import subprocess

import pytest

import fuzzing
from harness import BUILD, environment

NEW_INPUTS, SECONDS = 20000, 4

pytestmark = pytest.mark.host_only


@pytest.mark.parametrize("name", fuzzing.TARGETS)
def test_a_target_survives(name, tmp_path):
    if "S[\"FUZZERS_TRUE\"]=\"\"" not in (BUILD / "config.status").read_text():
        pytest.skip("this build has no --enable-fuzzers")
    done = subprocess.run([*fuzzing.command(name, tmp_path), "-seed=1", f"-runs={NEW_INPUTS}",
                           f"-max_total_time={SECONDS}"], cwd=tmp_path, env=environment(),
                          stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-8000:]
    assert "seed corpus: files:" in done.stderr
