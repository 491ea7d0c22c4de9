"""Each record's chance of being drawn, against a model in plain Python, over random histories and settings."""

import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import chisquare

from plmflow.core.errors import InputError
from plmflow.corpus.manifest import Corpus
from plmflow.training.batches import stream_of, terms_of

from support.data import protein
from support.oracle import Oracle
from support.taxonomy import write_taxdump
from support.workdir import build, current_plan

PARENTS = {1: 1, 2: 1, 2759: 1, 20: 2, 21: 20, 22: 2, 30: 2759}
NAMES = {2: "Bacteria", 20: "Proteobacteria", 2759: "Eukaryota"}
LEAK = protein("validation")
SEQUENCES = [LEAK, *(protein(n, 20 + 4 * n) + "XBZJ"[: n % 5] * 2 for n in range(12))]
METHOD = """
from plmflow.methods import Method, Term

def weigh(history):
    return history.multiplicity * (history.members or 1) * (history.taxon != 22) / history.length

class Mine(Method):
    def terms(self):
        return [Term("union", record_weight=weigh), Term("forget", -0.1), Term("extra", 0.5)]
"""
SETS = {"continual": ["release"], "replay": ["novel", "replay"], "mine": ["union", "forget", "extra"]}


@pytest.fixture(autouse=True)
def no_searches(monkeypatch):
    """Only the validation protein itself is a leak here, and copies are found without MMseqs2."""
    monkeypatch.setattr("plmflow.homology.mmseqs.Mmseqs.search", lambda *_: iter(()))


def random_release(rng):
    """Few names and sequences, so that records leave, return and are renamed. Taxa and clusters change too."""
    pairs = {(rng.choice("ab"), sequence) for sequence in rng.choices(SEQUENCES, k=18)}
    return {
        pair: {
            "taxon": rng.choice([None, 20, 21, 21, 22, 30]),
            "members": rng.choice([None, 1, 7]),
            "uniref50": rng.choice("pppqr"),
        }
        for pair in sorted(pairs)
    }


def write_table(path, release):
    rows = [{"id": name, "sequence": sequence, **about} for (name, sequence), about in release.items()]
    pq.write_table(pa.Table.from_pylist(rows), path)


def random_data(rng):
    choices = {
        "min_length": 30,
        "max_length": 66,
        "max_ambiguous": 0.1,
        "taxa": rng.choice([["Bacteria"], [20, "Eukaryota"]]),
        "exclude_taxa": [rng.choice([21, 22])],
        "balance": "uniref50",
        "mix": {"extra": rng.choice([0.1, 0.35])},
    }
    return {name: value for name, value in choices.items() if rng.random() < (0.7 if name == "balance" else 0.45)}


def is_below(taxon, names):
    return bool(taxon) and (
        taxon in names or NAMES.get(taxon) in names or (taxon != 1 and is_below(PARENTS[taxon], names))
    )


def is_kept(sequence, about, data, is_dataset):
    taxon = about["taxon"]
    return (
        sequence != LEAK
        and data.get("min_length", 0) <= len(sequence) <= data.get("max_length", 999)
        and sum(letter in "XBZJ" for letter in sequence) / len(sequence) <= data.get("max_ambiguous", 1)
        and not is_below(taxon, data.get("exclude_taxa", []))
        and ("taxa" not in data or is_below(taxon, data["taxa"]) or (is_dataset and not taxon))
    )


def chances(releases, name, data, ledger, is_weighed=False, is_dataset=False):
    """Each sequence's chance, from the releases up to the year in question and no others."""
    oracle, t = Oracle([list(release) for release in releases], **ledger), len(releases) - 1
    as_of, kept = t - (name == "replay"), []
    for key in oracle.keys(name, t):
        last = max(index for index in range(as_of + 1) if key in oracle.held[index])
        passing = [
            (record[1], about)
            for record, about in releases[last].items()
            if oracle.key(record) == key and is_kept(record[1], about, data, is_dataset)
        ]
        for sequence, about in passing[:1]:
            weight = oracle.multiplicity(key, as_of) if name == "replay" else 1
            if is_weighed:
                seen = sum(key in held for held in oracle.held)
                weight = seen * (about["members"] or 1) * (about["taxon"] != 22) / len(sequence)
            kept += [(sequence, about["uniref50"], weight)] if weight else []
    sizes, weights = Counter(cluster for _, cluster, _ in kept), Counter()
    for sequence, cluster, weight in kept:
        weights[sequence] += weight / (sizes[cluster] if "balance" in data else 1)
    return {sequence: weight / weights.total() for sequence, weight in weights.items()}


def stored_chances(corpus):
    weights = {
        sequence: part.weight
        for part in corpus.parts
        for file in part.files
        for sequence in pq.read_table(corpus.folder / file)["sequence"].to_pylist()
    }
    return {sequence: weight / sum(weights.values()) for sequence, weight in weights.items()}


def corpora_of(year, method):
    job = current_plan().job_for(f"results/copep/{year}/{method}.json").validations[0].run
    for corpus in job.every_corpus():
        build(corpus)
    return job


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_chances_and_draws_agree_with_brute_force(workdir, seed):
    rng = random.Random(seed)
    releases, extra = [random_release(rng) for _ in range(rng.randint(3, 4))], random_release(rng)
    ledger = {"identity": rng.choice(["record", "sequence"]), "multiplicity": rng.choice(["count", "streak"])}
    data, later = random_data(rng), random_data(rng)
    Path("mine.py").write_text(METHOD)
    write_table("extra.parquet", extra)
    workdir.study(
        {},
        ledger=ledger | {"unlearn_mass_removals": ["2"]},
        data=data | {"taxonomy": write_taxdump(Path("ncbi"), PARENTS, NAMES)},
        datasets={"extra": {"source": "extra.parquet"}},
        methods={"mine": {"file": "mine.py"}},
        from_year={len(releases) - 1: {"data": later}},
    )
    for year, release in enumerate(releases):
        write_table(f"{year}.parquet", release)
        workdir.add_release(year, source=f"../{year}.parquet")
    data |= later if len(releases) == 3 else {}

    of_extra = chances([extra], "release", data, ledger, is_dataset=True)
    for method, names in SETS.items():
        expected = [
            of_extra if name == "extra" else chances(releases[:3], name, data, ledger, name == "union")
            for name in names
        ]
        if not all(chances(releases[:3], name, data, ledger) for name in {*names} & {"release", "replay", "union"}):
            with pytest.raises(InputError, match="nothing is left to train on"):
                corpora_of(2, method)
            continue
        job = corpora_of(2, method)
        for index, wanted in enumerate(expected):
            # Weights are rounded to six bits.
            assert stored_chances(Corpus.open(job.corpora[index].folder())) == pytest.approx(wanted, rel=1 / 32)
        for term in terms_of(job):
            share = data.get("mix", {}).get("extra", 0) * (term.name not in ("forget", "extra"))
            wanted = Counter({sequence: (1 - share) * chance for sequence, chance in expected[term.index].items()})
            wanted.update({sequence: share * chance for sequence, chance in of_extra.items() if share})
            drawn = Counter(stream_of(term, seed).draw(rng.randrange(10**9), 3000)[0].to_pylist())
            assert set(drawn) <= set(wanted)
            if len(wanted) > 1:
                assert (
                    chisquare([drawn[of] for of in wanted], [3000 * chance for chance in wanted.values()]).pvalue > 0.01
                )


def test_a_filter_that_leaves_nothing_stops_before_training(workdir):
    workdir.study({"1": [("a", protein(1)), ("b", protein(2, 40))]}, data={"min_length": 50, "max_length": 60})
    with pytest.raises(InputError, match="of 2 records, min_length dropped 1, max_length dropped 1"):
        build("results/copep/1/continual.json")
    assert not Path("results/store/runs").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"taxa": ["Bactria"]}, "the taxon 'Bactria'.*does not have it"),
        ({"exclude_taxa": [404]}, "the taxon '404'.*does not have it"),
        ({"mix": {"nothing": 0.1}}, "there is no dataset 'nothing'"),
        ({"balance": 50}, "should be uniref50, uniref90, or an identity between 0 and 1"),
    ],
)
def test_a_mistyped_setting_is_named(workdir, data, message):
    workdir.study({"1": [("a", protein(1))]}, data=data | {"taxonomy": write_taxdump(Path("ncbi"), PARENTS, NAMES)})
    with pytest.raises(InputError, match=message):
        corpora_of(1, "continual")
