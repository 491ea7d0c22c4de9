"""The share of each stage's CPU time that goes to checksums, on simulated releases.

python perf/checksums.py [--records 1000000]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from plmflow.core import checksums

import ledger
import synthetic
from measure import cpu_seconds, print_table

# The weights and Adam's two moments of AMPLIFY-120M, in fp32.
STATE_BYTES = 12 * 120_000_000


def share_of(action: Callable[..., object], *arguments: object) -> list[object]:
    digest_of, spent = checksums._digest_of, []

    def timed(*given: object, **named: object) -> str:
        started = time.thread_time()
        digest = digest_of(*given, **named)
        spent.append(time.thread_time() - started)
        return digest

    # Each stage is a process of its own in the workflow, and so starts with nothing checked.
    checksums._problem_of.cache_clear()
    with patch.object(checksums, "_digest_of", timed):
        started = cpu_seconds()
        action(*arguments)
        whole = cpu_seconds() - started
    return [whole, float(sum(spent)), f"{sum(spent) / whole:.1%}"]


def main(records: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, blocks = Path(scratch), records // synthetic.BLOCK
        synthetic.write_fasta(folder / "1.fasta.gz", range(blocks))
        synthetic.write_fasta(folder / "2.fasta.gz", range(blocks // 10, blocks + blocks // 10))
        stages = {
            "ingest a first release": (ledger.ingest, [folder / "1.fasta.gz"], folder / "first", None),
            "ingest a second": (ledger.ingest, [folder / "2.fasta.gz"], folder / "second", folder / "first"),
            "summary": (ledger.summary, folder / "second"),
            "corpus": (ledger.corpus, folder / "second", folder / "corpus"),
        }
        rows = [[name, *share_of(*call)] for name, call in stages.items()]
        print_table(["stage", "CPU-seconds", "of which checksums", "share"], rows)
        (folder / "state").write_bytes(os.urandom(1_000_000) * (STATE_BYTES // 1_000_000))
        print(f"\nThe checksum of a 120M state takes {share_of(checksums.write_checksum, folder / 'state')[1]:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    main(parser.parse_args().records)
