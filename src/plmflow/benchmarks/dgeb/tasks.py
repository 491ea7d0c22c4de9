"""Each task's data sets on the hub, at the revisions behind DGEB's leaderboard."""

from dataclasses import dataclass
from typing import Literal

OWNER = "tattabio"

Kind = Literal["classes", "multi_label", "clusters", "neighbours", "distances", "matching", "recall", "retrieval"]

_METRICS: dict[Kind, str] = {
    "classes": "f1",
    "multi_label": "f1",
    "clusters": "v_measure",
    "neighbours": "top_ap",
    "distances": "top_corr",
    "matching": "f1",
    "recall": "recall_at_50",
    "retrieval": "map_at_5",
}
_COLUMNS: dict[Kind, tuple[str, ...]] = {
    "classes": ("Sequence", "Label"),
    "multi_label": ("Sequence", "Entry", "class"),
    "clusters": ("Sequence", "Label"),
    "neighbours": ("Sequence", "Label"),
    "distances": ("Sequence", "Entry"),
    "matching": ("Seq1", "Seq2"),
    "recall": ("Seq1", "Seq2"),
    "retrieval": ("Sequence", "Entry"),
}
LINK_COLUMNS: dict[Kind, tuple[str, str, str]] = {
    "distances": ("ID1", "ID2", "distance"),
    "retrieval": ("query_id", "corpus_id", "fuzz_ratio"),
}
SEQUENCE_COLUMNS = ("Sequence", "Seq1", "Seq2")

REVISIONS = {
    "ec_classification": "ead5570168e6969a5149f6861e8a33d6b5d22498",
    "convergent_enzymes": "37f75609f54de2bc0911ccb72faf1c2f5a4285aa",
    "mibig_classification_prot": "915a7ff28dc9820e35c4d7fd03d4c8c44a88ff1f",
    "mopb_clustering": "eed4bfff9c5bd2dc2500c50757bfcb90425d999a",
    "ecoli_operonic_pair": "a62c01143a842696fc8200b91c1acb825e8cb891",
    "cyano_operonic_pair": "eeb4cb71ec2a4ff688af9de7c0662123577d32ec",
    "vibrio_operonic_pair": "24781b12b45bf81a079a6164ef0d2124948c1878",
    "rpob_bac_phylogeny_sequences": "b833ef8d8d873ea5387540562873f41d073d3e03",
    "rpob_bac_phylogeny_distances": "0594e1501ac9fd0e3de49257b8ec318c2a0ea6f7",
    "rpob_arch_phylogeny_sequences": "10de75b9f5ad12340d629fd1ad015ef4319d6ee4",
    "rpob_arch_phylogeny_distances": "2a585f0e135fe74b8ae6d31e7801c6031b0dcc18",
    "fefe_phylogeny_sequences": "bce06d79d9ce58413e7bcbed6943905d1afb8b26",
    "fefe_phylogeny_distances": "d6357cee9b4071a8dcdeef54083006f0d5e94fd2",
    "bac_arch_bigene": "d5a65e44bae43a9ba9f2fdc03056dff9c12f6631",
    "modac_paralogy_bigene": "241ca6397856e3360da04422d54933035b1fab87",
    "arch_retrieval": "a19124322604a21b26b1b3c13a1bd0b8a63c9f7b",
    "arch_retrieval_qrels": "3f142f2f9a0995d56c6e77188c7251761450afcf",
    "euk_retrieval": "c93dc56665cedd19fbeaea9ace146f2474c895f0",
    "euk_retrieval_qrels": "a5aa01e9b9738074aba57fc07434e352c4c71e4b",
}


@dataclass(frozen=True)
class Task:
    name: str
    kind: Kind
    proteins: str
    links: str = ""
    """The data set that relates pairs of the proteins."""

    @property
    def metric(self) -> str:
        return _METRICS[self.kind]

    @property
    def columns(self) -> tuple[str, ...]:
        return _COLUMNS[self.kind]

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the task's splits, of which the last is scored."""
        return ("train", "test") if self.kind in ("classes", "multi_label", "retrieval") else ("train",)


TASKS = {
    task.name: task
    for task in (
        Task("ec_classification", "classes", "ec_classification"),
        Task("convergent_enzymes_classification", "classes", "convergent_enzymes"),
        Task("MIBIG_protein_classification", "multi_label", "mibig_classification_prot"),
        Task("mopb_clustering", "clusters", "mopb_clustering"),
        *(
            Task(f"{group}_operonic_pair", "neighbours", f"{group}_operonic_pair")
            for group in ("ecoli", "cyano", "vibrio")
        ),
        *(
            Task(f"{group}_phylogeny", "distances", f"{group}_phylogeny_sequences", f"{group}_phylogeny_distances")
            for group in ("rpob_bac", "rpob_arch", "fefe")
        ),
        Task("bacarch_bigene", "matching", "bac_arch_bigene"),
        Task("modac_paralogy_bigene", "recall", "modac_paralogy_bigene"),
        *(
            Task(f"{group}_retrieval", "retrieval", f"{group}_retrieval", f"{group}_retrieval_qrels")
            for group in ("arch", "euk")
        ),
    )
}
