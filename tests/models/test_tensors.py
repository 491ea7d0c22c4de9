"""safetensors writes through a temporary file of its own, which a kill leaves behind and only its owner can read."""

import os
import signal
import stat
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from plmflow.core.atomic import remove_drafts
from plmflow.models.tensors import write_tensors

# The system refuses the file its size, so the writer is always stopped inside the write.
PAST_THE_SIZE_LIMIT = """
import resource, signal, sys, torch
from pathlib import Path
from plmflow.core.errors import exit_status_of
from plmflow.models.tensors import write_tensors
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
sys.exit(exit_status_of(lambda: write_tensors(Path(sys.argv[1]), {"weight": torch.zeros(100_000)})))
"""


@pytest.fixture
def saved(tmp_path):
    write_tensors(tmp_path / "state.safetensors", {"weight": torch.ones(3)})
    return tmp_path / "state.safetensors"


def write_too_much(path, on_signal):
    return subprocess.run([sys.executable, "-c", PAST_THE_SIZE_LIMIT, path, on_signal], capture_output=True, text=True)


def test_a_writer_killed_inside_the_write_leaves_only_drafts(saved):
    assert write_too_much(saved, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert list(saved.parent.iterdir()) != [saved]
    remove_drafts(saved.parent)
    assert list(saved.parent.iterdir()) == [saved]
    assert load_file(saved)["weight"].tolist() == [1, 1, 1]


def test_a_write_that_has_no_room_says_so_and_keeps_the_last_save(saved):
    result = write_too_much(saved, "SIG_IGN")
    assert result.returncode == 3 and "the last save is kept" in result.stderr and "Traceback" not in result.stderr
    assert list(saved.parent.iterdir()) == [saved]
    assert load_file(saved)["weight"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o027, 0o640), (0o077, 0o600)])
def test_the_umask_decides_who_can_read_weights(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        write_tensors(tmp_path / "model.safetensors", {"weight": torch.ones(3)})
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "model.safetensors").stat().st_mode) == mode
