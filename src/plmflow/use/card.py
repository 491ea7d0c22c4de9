"""The model card of an exported model: what it is, how it was trained, and how it scored."""

import html
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from plmflow import __version__
from plmflow.benchmarks.config import blocks_in
from plmflow.core.documents import Document
from plmflow.models.files import checkpoint_digest, read_config, revision_of
from plmflow.use.origin import Origin

Rows = Iterator[tuple[str, object]]

_USE = """```python
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

folder = "."  # Or this model's name on the hub.
tokenizer = AutoTokenizer.from_pretrained(folder{flag})
batch = tokenizer(["MKTAYIAKQR", "MQIFVK"], padding=True, return_tensors="pt")
logits = AutoModelForMaskedLM.from_pretrained(folder{flag})(**batch).logits
vectors = AutoModel.from_pretrained(folder{flag})(**batch).last_hidden_state
```"""


def model_card(title: str, name: str, checkpoint: Path, parameters: int, origin: Origin, has_code: bool) -> str:
    config, result = read_config(checkpoint), origin.result or {}
    header: Document = {"library_name": "transformers", "pipeline_tag": "fill-mask", "tags": ["biology", "protein"]}
    header["tags"] += ["simulated-data"] * origin.is_simulated
    if (base := result.get("base")) and base["revision"] != base["digest"]:
        header["base_model"] = "/".join(base["source"].partition("@")[0].split("/")[:2])
    parts = [f"---\n{yaml.safe_dump(header)}---", f"# {_text(title)}"]
    if origin.is_simulated:
        parts.append("**This model was trained and scored on simulated data. It says nothing about real proteins.**")
    parts += [
        f"A protein language model of the architecture `{config.architecture}`, with {parameters:,} parameters in "
        f"{config.layers} layers of width {config.width}. It reads up to {config.max_length - 2:,} residues. "
        f"plmflow {__version__} exported it from the checkpoint with the digest `{checkpoint_digest(checkpoint)}`.",
        "## Use",
        _USE.format(flag=", trust_remote_code=True" * has_code),
        "## Training",
    ]
    if not origin.run:
        source = f"{name} at revision {revision}" if (revision := revision_of(checkpoint)) else Path(name).name
        parts.append(f"It is a copy of {_text(source)}. plmflow has no record of its data or its training.")
    else:
        parts.append(_table(_training(origin.run, result)))
        missing = "No result names this checkpoint any more, so its data and its scores are not known here."
        parts += ["## Scores", _table(_scores(result)) if result else missing]
    return "\n\n".join(parts) + "\n"


def _training(run: Document, result: Document) -> Rows:
    origin = result.get("provenance", {})
    settings, base = origin.get("settings", {}), result.get("base")
    if base:
        source = Path(base["source"]).name if base["revision"] == base["digest"] else base["source"]
        yield "base", f"{source}, revision {base['revision']}"
    elif result:
        yield "base", "none: it was trained from random weights"
    yield "releases", ", ".join(origin.get("inputs", {}).get("releases", []))
    for of in result.get("data", []):
        counts = f"{of['sequences']:,} sequences, {of['share']:.0%} of the draws, {of['passes']:.2g} passes"
        yield f"data of the last task: {of['term']} of {of['source']}", counts
    for of in [] if result.get("data") else result.get("corpora", []):
        yield f"data of the last task: {of['set']} of {of['year']}", f"{of['sequences']:,} sequences"
    yield "choice of data", settings.get("data") or result.get("corpus")
    yield "method", result.get("method") or result.get("condition")
    yield "hyperparameters", settings.get("method")
    yield "steps", f"{result.get('steps') or run['settings']['steps'][1]:,}"
    yield "seed", str(run["settings"]["seed"])
    yield "training", settings.get("training")
    if rule := settings.get("decontamination"):
        limits = f"{rule['identity']:.0%} identity and {rule['coverage']:.0%} coverage"
        against = " and ".join(["the validation set", *(Path(name).name for name in rule.get("against", []))])
        yield (
            "decontamination",
            f"nothing that aligns to {against} with at least {limits}",
        )
    elif "condition" in result:
        yield "decontamination", "a split with no homologs between its sets, but for what the condition leaks"


def _scores(result: Document) -> Rows:
    for whose, of in (("", result), (" of the base, on the same inputs", result.get("base", {}))):
        if found := of.get("validation"):
            inputs = f"{found['proteins']:,} proteins, cropped to {found['max_length']:,} tokens"
            yield f"validation perplexity{whose}", f"{found['perplexity']:.3f} ({inputs})"
            yield f"validation accuracy{whose}", f"{found['accuracy']:.3f}"
    for key in ("perplexity", "sensitivity"):
        yield from ((f"{key}, {name}", value) for name, value in result.get(key, {}).items())
    for name, (benchmark, block) in blocks_in(result).items():
        title = benchmark.title if name == benchmark.name else f"{name}, {block['metric']}"
        note = "".join([" (only a part of it)" * (not block["complete"]), " (simulated)" * block["simulated"]])
        tasks = {f"{task}, {of['metric']}": of["score"] for task, of in block.get("tasks", {}).items()}
        for key, value in ({benchmark.headline: block[benchmark.headline]} if benchmark.headline else tasks).items():
            yield f"{title}{note}: {key}", "undefined" if value is None else f"{value:.3f}"


def _table(rows: Iterable[tuple[str, object]]) -> str:
    lines = (f"| {_text(name)} | {_text(value)} |" for name, value in rows if value)
    return "\n".join(["| what | value |", "|---|---|", *lines])


def _text(value: object) -> str:
    """Write a value so that Markdown shows it as it is."""
    if isinstance(value, dict):
        value = ", ".join(f"{key} {json.dumps(of)}" for key, of in value.items() if key != "taxonomy")
    escapes = str.maketrans({mark: f"\\{mark}" for mark in "\\|*`[]"})
    return html.escape(" ".join(str(value).split()), quote=False).translate(escapes)
