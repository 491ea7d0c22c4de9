"""What the jobs do that find the validation set's relatives, taxa and clusters, and that write a corpus by them."""

import logging
from functools import partial
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locks import locked
from plmflow.corpus.clusters import IDENTITIES, Clusters, cluster_once
from plmflow.corpus.config import CorpusStudy
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.filters import Filters, store_taxa
from plmflow.corpus.make_up import make_up
from plmflow.corpus.manifest import Corpus, write_corpus
from plmflow.corpus.plan import BuildCorpus, Decontaminate, FindClusters, ReadTaxa, ReadValidationSet
from plmflow.corpus.record_weights import weight_of
from plmflow.corpus.selection import Selection
from plmflow.corpus.validation_set import ValidationSet
from plmflow.homology.hit_store import hits_folder, program_version, search_once
from plmflow.homology.mmseqs import Mmseqs
from plmflow.ledger import source_checksums
from plmflow.ledger.database import Connection, connect
from plmflow.ledger.layer import Layer, with_ancestors
from plmflow.ledger.sets import RecordSet, summarise
from plmflow.pipeline.study import signature_of
from plmflow.sources.expectations import Expectations
from plmflow.sources.reader import SourceReader
from plmflow.sources.taxonomy import TAXDUMP, Taxonomy
from plmflow.sources.transfer import Client, RemoteFile, Unavailable

log = logging.getLogger(__name__)


def store_validation_set(job: ReadValidationSet, study: CorpusStudy, allocation: Allocation) -> None:
    download = job.download

    def read() -> Path:
        source_checksums.require_files(download, study)
        reader = SourceReader(download.files(), expectations=Expectations(records=download.source.records))
        return ValidationSet.store(reader, paths.VALIDATION_SETS).folder

    name = source_checksums.name_by_contents("validation", download.receipt()["files"])
    job.write_receipt(folder=source_checksums.made_once(name, read))


def decontaminate(job: Decontaminate, study: CorpusStudy, allocation: Allocation) -> None:
    settings = study.config.decontamination
    searcher = Mmseqs(settings.evalue, settings.db_size, settings.sensitivity)
    queries = ValidationSet(job.queries.folder())
    layer = Layer.open(job.layer.folder())
    folder = hits_folder(queries.digest, searcher, layer.name)
    search_once(folder, searcher, queries.sequences(), layer.new_sequences(), layer.sequences, allocation)
    job.write_receipt(folder=folder)


def read_taxa(job: ReadTaxa, study: CorpusStudy, allocation: Allocation) -> None:
    def read() -> Path:
        source = Path(job.source) if job.source else _download_taxonomy(study)
        if job.source and signature_of(job.source) not in (None, study.signatures[job.source]):
            raise InputError(source, "it changed after this run was planned", "Run the same command again.")
        return store_taxa(Taxonomy(source), job.data.taxa, job.data.exclude_taxa)

    job.write_receipt(folder=source_checksums.made_once(f"taxa-{job.key}", read))


def _download_taxonomy(study: CorpusStudy) -> Path:
    # The benchmark of lineages fetches the same file to the same place.
    with locked(folder := paths.DOWNLOADS / "lineages"):
        try:
            Client(study.config.sources).download(RemoteFile(TAXDUMP), folder / TAXDUMP.rpartition("/")[2])
        except Unavailable as failure:
            remedy = "Check the network and run the command again, or put a taxdump in a folder and set data.taxonomy."
            raise PlmflowError(TAXDUMP, str(failure), remedy) from None
    return folder


def find_clusters(job: FindClusters, study: CorpusStudy, allocation: Allocation) -> None:
    layers = with_ancestors(job.layer.folder())
    if all(job.balance in layer.clusters for layer in (layers if job.set_name == "union" else layers[-1:])):
        job.write_receipt(level=job.balance)
        return
    identity = IDENTITIES[job.balance] if isinstance(job.balance, str) else job.balance
    if isinstance(job.balance, str):
        log.warning(
            "%s is clustered by MMseqs2 at %g identity, since not every layer of it names its %s clusters. "
            "FASTA has none, and plmflow did not store them up to 0.3.0.",
            *(job.label, identity, job.balance),
        )
    clusters = cluster_once(RecordSet(job.set_name, layers, study.config.ledger), identity, allocation)
    job.write_receipt(folder=clusters.folder)


def filters_of(job: BuildCorpus) -> Filters:
    return Filters(job.data, job.taxa.folder() if job.taxa else None, job.is_of_a_dataset)


def build_corpus(job: BuildCorpus, study: CorpusStudy, allocation: Allocation) -> None:
    other = Layer.open(job.other.folder()) if job.other else None
    records = RecordSet(job.set_name, with_ancestors(job.layer.folder()), study.config.ledger, other)
    settings = job.settings | ({"other": other.name} if other else {})
    filters, clusters, weigh = filters_of(job), None, None
    if job.clusters:
        level = job.clusters.receipt().get("level")
        clusters = Clusters(level, None if level else job.clusters.folder())
        settings["clusters"] = level or job.clusters.folder().name
    if filters.taxa_folder:
        settings["taxa"] = filters.taxa_folder.name
    if job.weighed_by:
        planned, index = job.weighed_by
        component, term = planned.resolved().terms()[index]
        settings["weighed_by"] = [component.identity(), *settings["weighed_by"][1:]]
        assert term.record_weight
        weigh = partial(weight_of, term.record_weight, component.source)
    hits = [search.folder() for search in job.searches]
    # The folders of hits name the layers, the validation set and the search.
    folder = paths.CORPORA / fingerprint(settings, list(map(str, hits)))
    with connect(allocation) as connection:
        if not folder.exists():
            if job.set_name == "forget":
                _require_consent(connection, records, job.layer.label)
            contaminated = list_contaminated(connection, hits, study.config.decontamination)
            if job.data.filters() or clusters or weigh:
                selection = Selection(connection, records, contaminated, filters, clusters, weigh)
                counts = selection.choose()
                write_corpus(folder, selection.weighted_sequences(), counts)
            else:
                write_corpus(folder, records.weighted_sequences(connection, contaminated))
        corpus = Corpus.open(folder)
        _report(job, corpus)
        about = {"make_up": make_up(connection, corpus, records, filters), "selection": corpus.selection}
    tools = {"mmseqs": program_version(*hits[: len(records.layers)])}
    tools |= {"mmseqs, for clusters": clusters.program_version()} if clusters and clusters.folder else {}
    job.write_receipt(folder=folder, digest=corpus.digest, tools=tools, **about)


def _report(job: BuildCorpus, corpus: Corpus) -> None:
    """Say what the filters dropped, and refuse an empty corpus now, and not after a wait for GPUs."""
    name = job.layer.label if job.is_of_a_dataset else f"{job.set_name} of {job.layer.label}"
    log.info("%s: %s sequences", name, f"{corpus.rows:,}")
    account = "all its records are relatives of the held-out proteins"
    if (counts := corpus.selection) and job.data.filters():
        dropped = ", ".join(f"{cause} dropped {count:,}" for cause, count in counts["dropped"].items())
        account = f"of {counts['records']:,} records, {dropped}; {counts['no_taxon']:,} had no taxon"
        log.info("%s: %s", name, account)
        if unknown := counts.get("unknown_taxon"):
            remedy = "Set data.taxonomy to a newer taxdump."
            log.warning("%s: %s records have a taxon that the taxonomy lacks. %s", name, f"{unknown:,}", remedy)
    is_filtered_away = counts and counts["records"] and not counts["kept"] and job.data.filters()
    # A year may well add or remove nothing that the filters keep. Such a term is left out of the loss.
    if is_filtered_away and job.set_name in ("added", "novel", "forget"):
        log.warning("%s is empty: %s", name, account)
    elif is_filtered_away or (job.is_of_a_dataset and not corpus.rows and not job.weighed_by):
        raise InputError(
            f"the corpus {name}", f"nothing is left to train on: {account}", "Loosen the settings in 'data'."
        )


def _require_consent(connection: Connection, records: RecordSet, year: str) -> None:
    if year in records.settings.unlearn_mass_removals:
        return
    counts = summarise(connection, records.layers, records.settings)
    if counts["mass_removal"]:
        raise InputError(
            f"the forget set of {year}",
            f"it is {counts['lost_fraction']:.0%} of the release before, which points to a change of policy, "
            "not to bad proteins",
            f"To unlearn it all the same, set 'ledger.unlearn_mass_removals: [{year}]'.",
        )
