"""Every setting says whether it can change a result, and the keys agree."""

from copy import deepcopy
from dataclasses import replace
from functools import reduce
from typing import Literal, get_args, get_origin

import pytest
import yaml

from plmflow.benchmarks.probes import ProbeConfig
from plmflow.core.settings import Effect, Settings
from plmflow.models.config import ModelConfig
from plmflow.study import Config, load_plan
from plmflow.training.config import TrainingConfig
from plmflow.training.phase import Phase

from support.data import protein

BASE = {
    "validation": {"source": "validation.fasta"},
    "datasets": {"d": {"source": "d.csv"}, "e": {"release": "2012_01"}},
    "splits": {"s": {"release": "2011_01"}, "t": {"release": "2012_01"}},
    "leakage": {"split": "s", "control": "d", "conditions": {"c": {}}},
    "intersections": {"years": ["d", "1"], "large_pair": ["d", "1"]},
    "training": {"steps": 40, "warmup_steps": 4, "decay_steps": 4},
    "methods": {"continual": None},
    "from_year": {"2": {}},
    "benchmarks": {"enabled": ["lineages"], "probes": {"p": {"source": "d.csv"}}},
}
# Another valid value, where the field's type does not suggest one.
OTHER = {
    "seeds": [1], "betas": [0.5, 0.5], "stages": ["mmseqs"], "enabled": ["dgeb"], "years": ["e", "1"],
    "large_pair": ["e", "1"], "identity": [0.1, 0.2], "release": "2013_01", "md5": "0" * 32, "database": "uniref50",
    "split": "t", "control": "e", "width": 2400, "heads": 5, "colours": {"replay": "001122"},
    "references": {"r": "a/b"}, "methods": {"replay": {"weight": 0.5}}, "test_sets": {"mine": "1.fasta"},
    "mirrors": ["here"], "trackers": ["wandb"], "unlearn_mass_removals": ["2"], "compile": True, "cosine_steps": 3000,
    "zero_stage": 2, "against": ["1.fasta"], "taxa": [2], "exclude_taxa": [2], "balance": 0.5, "mix": {"d": 0.5},
    "max_ambiguous": 0.5, "frame_as_whole": True, "taxonomy": "config", "experiments": {"e": {"seeds": [1]}},
    "probe": "p",
}  # fmt: skip
YEARLY = {"training": {"steps": 50}, "model": {"max_length": 99}, "data": {"min_length": 9}}
# These act only beside another setting.
ALONG_WITH = {
    "training.cosine_steps": {"schedule": "cosine"},
    "training.final_fraction": {"schedule": "cosine"},
    "data.taxonomy": {"taxa": [2]},
    "leakage.model.size": {"architecture": "amplify"},
    "leakage.training.batch_size": {"batch_size": 8},
}
# Not by a key: the first is the path of a table whose contents count, and the second allows only one value.
EXEMPT = {"releases", "leakage.training.schedule"}

# These divide work among jobs, whose keys hold them. Later jobs start again, and find their work by its contents.
DIVIDING = {"splits.s.shard_residues", "splits.s.jobs", "leakage.jobs"}


def fields_of(model, prefix=()):
    for name, field in model.model_fields.items():
        kind = field.annotation
        inner = get_args(kind)[1] if get_origin(kind) is dict else kind
        if isinstance(inner, type) and issubclass(inner, Settings):
            example = {"datasets": "d", "splits": "s", "conditions": "c", "from_year": "2", "probes": "p"}.get(name)
            yield from fields_of(inner, (*prefix, name, *filter(None, [example])))
        else:
            yield (*prefix, name), field


def other_value(name, field, value):
    if isinstance(value, float):
        return value * 0.5 or 0.5
    if get_origin(field.annotation) is Literal:
        return next(choice for choice in get_args(field.annotation) if choice != value)
    if field is ProbeConfig.model_fields["identity"]:
        return 0.3
    if name == "size":
        return "120M" if value == "350M" else "350M"
    if name in YEARLY and isinstance(value, dict):
        return YEARLY[name]
    if name in OTHER:
        return OTHER[name]
    if isinstance(value, bool):
        return not value
    if name in ("steps", "snapshot_steps") and value > 1000:
        return value * 2
    return "1.fasta" if isinstance(value, str) else (value or 2) + 1


def test_every_field_declares_its_effect():
    undeclared = [keys for keys, field in fields_of(Config) if sum(effect in field.metadata for effect in Effect) != 1]
    assert undeclared == [] and len(list(fields_of(Config))) > 150


def test_a_field_that_nobody_listed_still_names_the_run():
    class Model(ModelConfig):
        dropout: float = 0

    class Training(TrainingConfig):
        momentum: float = 0.9

    plain = Phase("stable", 0, 0, ModelConfig(), TrainingConfig())
    assert replace(plain, model=Model(), training=Training()).settings() == plain.settings()
    assert replace(plain, model=Model(dropout=0.1)).settings() != plain.settings()
    assert replace(plain, training=Training(momentum=0.5)).settings() != plain.settings()


@pytest.mark.long
def test_a_deciding_field_changes_a_key_and_a_neutral_one_retrains_nothing(workdir):
    workdir.study({year: [("a", protein(year))] for year in ("1", "2")})
    workdir.add_release(3, source="../3.csv")

    def planned(keys, changes):
        section = settings = deepcopy(BASE)
        for key in keys[:-1]:
            section = section.setdefault(key, {})
        section.update(changes)
        (workdir.path / "config/config.yaml").write_text(yaml.safe_dump(settings))
        return load_plan()

    def keys_of(plan, kind=lambda _: True):
        return {(path, job.key) for path, job in plan.jobs.items() if kind(job)}

    base, wrong = planned(("seeds",), {}), []
    for keys, field in (of for of in fields_of(Config) if ".".join(of[0]) not in EXEMPT):
        context = ALONG_WITH.get(".".join(keys), {})
        before = planned(keys, context) if context else base
        value = reduce(lambda of, key: of[key] if isinstance(of, dict) else getattr(of, key), keys, before.study.config)
        after = planned(keys, context | {keys[-1]: other_value(keys[-1], field, value)})
        if Effect.DECIDING in field.metadata:
            wrong += [keys] * (keys_of(before) == keys_of(after))
        else:
            wrong += [keys] * (keys_of(before) != keys_of(after))
    assert {".".join(keys) for keys in wrong} == DIVIDING
