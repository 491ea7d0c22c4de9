from plmflow.demo.history import Simulator

from support.oracle import Oracle


def test_every_year_has_growth_removals_renames_returns_and_duplicates():
    releases = [[(protein.accession, protein.sequence) for protein in release] for release in Simulator().releases(4)]
    for summary in map(Oracle(releases).summary, (2, 3)):
        assert summary["added"] > summary["novel"] > summary["forget"] > summary["renamed"] > 0
        assert summary["duplicates"] > 0
