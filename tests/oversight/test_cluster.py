import pytest

from plmflow.oversight.cluster import NodeKind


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
