"""The manual's recipes, word for word but for their sizes, on stand-in data with known families."""

import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from support.data import CHECKOUT, fasta, mutate, protein, uniref_xml
from support.workdir import TINY, build, plmflow

pytestmark = pytest.mark.slow

# Families of 1, 3 and 12 members, which are 95% identical.
FAMILIES = {
    source: {
        mutate(protein(f"{source} {size}"), 3, of): f"{source} {size}" for size in (1, 3, 12) for of in range(size)
    }
    for source in ("uniref", "mgnify", "jgi")
}
FAMILY_OF = {sequence: family for members in FAMILIES.values() for sequence, family in members.items()}


def follow(workdir, heading):
    text = (CHECKOUT / "docs/data.md").read_text().partition(f"### {heading}\n")[2]
    recipe = yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    for section in (recipe, *recipe.get("from_year", {}).values()):
        section["training"] = section["training"] | TINY["training"] | {"batch_tokens": 2000}
    recipe["model"] = {name: value for name, value in recipe["model"].items() if name in ("architecture", "max_length")}
    workdir.study({}, **recipe)


def shares_of_families(capfd, name):
    rows = plmflow(capfd, "sample", name, "--count", 6000).out.splitlines()
    return {family: count / 6000 for family, count in Counter(FAMILY_OF[row.split("\t")[2]] for row in rows).items()}


def test_the_esm2_style_draws_by_the_clusters_of_the_xml(workdir, capfd):
    follow(workdir, "In the style of ESM-2")
    entries = uniref_xml(enumerate(FAMILIES["uniref"])).replace("UniRef100", "UniRef90")
    for sequence, family in FAMILIES["uniref"].items():
        # The two smaller families are one cluster here, which no clustering of ours would find.
        cluster = f'<property type="UniRef50 ID" value="UniRef50_{len(family)}"/>'
        tag = f'<sequence length="1">{sequence}'
        entries = entries.replace(tag, f"<dbReference>\n{cluster}\n</dbReference>\n{tag}")
    Path("uniref90.xml").write_text(entries)
    workdir.add_release(2020, source="../uniref90.xml", release="2020_01")
    build("results/copep/2020/continual.json")
    expected = {"uniref 1": 1 / 8, "uniref 3": 3 / 8, "uniref 12": 1 / 2}
    assert shares_of_families(capfd, "2020/continual") == pytest.approx(expected, abs=0.01)
    assert not Path("results/store/clusters").exists()


def test_the_esmc_style_clusters_mixes_and_lengthens(workdir, capfd):
    follow(workdir, "In the style of ESM-C")
    Path("mgnify").mkdir()
    for part in (0, 1):
        pq.write_table(pa.table({"sequence": list(FAMILIES["mgnify"])[part::2]}), f"mgnify/{part}.parquet")
    Path("jgi.fasta.gz").write_text(fasta(enumerate(FAMILIES["jgi"])))
    workdir.add_release(2023, list(enumerate(FAMILIES["uniref"])))
    workdir.add_release(2024, list(enumerate(FAMILIES["uniref"])))
    build("results/copep/2024/continual.json")
    for year, shares in {2023: (0.35, 0.1, 0.55), 2024: (0.6, 0.1, 0.3)}.items():
        expected = {
            f"{of} {size}": share / 3 for of, share in zip(FAMILIES, shares, strict=True) for size in (1, 3, 12)
        }
        assert shares_of_families(capfd, f"{year}/continual") == pytest.approx(expected, abs=0.01)
