import os
import subprocess

import pytest

from plmflow.core.paths import SITE_PROFILE
from plmflow.ops.cluster import NodeKind
from plmflow.ops.profile import Profile
from plmflow.pipeline.resources import Resources

from support.data import CHECKOUT


@pytest.mark.parametrize(
    ("resources", "gpus"),
    [
        ("(null)", []),
        ("gpu:4", [("", 4)]),
        ("gpu:h100:8(S:0-1),shard:64", [("h100", 8)]),
        ("gpu:a100_1g.5gb:7(S:0),gpu:2080:2", [("a100_1g.5gb", 7), ("2080", 2)]),
        ("gpu:2080ti:4", [("2080ti", 4)]),
    ],
)
def test_gpus_are_read_as_sinfo_lists_them(resources, gpus):
    assert NodeKind.of("gpu*", resources, "2-00:30:00", "1", "64") == NodeKind("gpu", True, gpus, 174_600, 1, 64)


def test_a_profile_may_give_its_resources_as_lists(workdir):
    def requests(text):
        SITE_PROFILE.parent.mkdir(exist_ok=True)
        SITE_PROFILE.write_text(text)
        return Profile.named().requests({"stable": Resources(), "ingest": Resources()})

    listed = requests(
        "default-resources: [slurm_partition=cpu]\nset-threads: [ingest=4]\n"
        "set-resources: ['stable:gpu=2', \"stable:slurm_partition='gpu'\"]"
    )
    assert listed == requests(
        "default-resources: {slurm_partition: cpu}\nset-threads: {ingest: 4}\n"
        "set-resources: {stable: {gpu: 2, slurm_partition: gpu}}"
    )
    assert [(of.partitions, of.resources.gpu, of.resources.threads) for of in listed.values()] == [
        (["gpu"], 2, 1),
        (["cpu"], 0, 4),
    ]


@pytest.mark.parametrize(
    ("card", "build"), [("580.65.06, 9.0", "cuda"), ("570.86, 9.0", "cuda12"), ("580.65, 7.0", "cuda12")]
)
def test_an_old_driver_or_card_gets_the_cuda_12_build(tmp_path, card, build):
    (program := tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\n[ "$1" = -L ] && echo GPU 0 || echo "{card}"\n')
    program.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output([CHECKOUT / "scripts/torch-build.sh"], env=env, text=True) == f"{build}\n"
