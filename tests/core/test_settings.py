import json
from pathlib import Path

import pytest

from plmflow.core.errors import InputError
from plmflow.core.settings import SettingsFile
from plmflow.methods.config import METHODS
from plmflow.schema import config_schema
from plmflow.study import Config

from support.data import CHECKOUT
from support.workdir import Workdir


def load(path, overrides=None):
    file = SettingsFile.read(path)
    file.override(overrides or {})
    return file.parse(Config, file.values)


def parse(tmp_path, text, overrides=None, encoding="utf-8"):
    (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    return load(tmp_path / "config.yaml", overrides)


def test_the_defaults_are_the_papers():
    training = Config().training
    assert (training.steps, training.warmup_steps, training.decay_steps) == (100_000, 10_000, 10_000)
    assert (training.batch_size, training.learning_rate, training.weight_decay) == (4096, 0.0005, 0.01)
    assert METHODS["replay"]().weight == 0.357495045651384


def test_the_checkouts_config_restates_the_defaults():
    restated = {"seeds", "sources", "ledger", "validation", "decontamination", "model", "training", "search"}
    assert load(CHECKOUT / "config/config.yaml").model_dump(include=restated) == Config().model_dump(include=restated)


def test_the_schema_file_and_the_reference_are_current():
    assert json.loads((CHECKOUT / "workflow/schemas/config.schema.json").read_text()) == config_schema()
    Workdir(CHECKOUT).run("python", "scripts/config-reference.py", "--check")


def test_every_key_is_documented():
    manual, schema = (CHECKOUT / "config/README.md").read_text(), config_schema()

    def dotted_keys(section, prefix=""):
        for key, field in section["properties"].items():
            # A second model or schedule has the keys of the first.
            if "$ref" in field and not (prefix and field["$ref"].endswith(("/ModelConfig", "/TrainingConfig"))):
                yield from dotted_keys(schema["$defs"][field["$ref"].rpartition("/")[2]], f"{prefix}{key}.")
            else:
                yield prefix + key

    # A validation set has no release; it only inherits the key.
    assert [key for key in dotted_keys(schema) if f"`{key}`" not in manual] == ["validation.release"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_values_mean_what_was_typed(tmp_path, encoding):
    text = "# café\r\ndatasets:\r\n  2014: {release: 2014_01}\r\nledger:\r\n"
    text += "training:\r\n  learning_rate: 1e-3\r\n  steps: 200_000\r\n"
    config = parse(tmp_path, text, encoding=encoding)
    assert config.datasets["2014"].release == "2014_01"
    assert (config.training.learning_rate, config.training.steps) == (0.001, 200_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training:\n  steps: 50000\n  learning_rte: 1", "line 3, training.learning_rte: there is no such key"),
        ("trainig:\n  steps: 5", "line 1, trainig: there is no such key. Did you mean 'training'"),
        ("datasets:\n  a: {sorce: x}", "Did you mean 'source'"),
        ("ledger:\n  identity: name", "line 2, ledger.identity: 'name' should be 'record' or 'sequence'"),
        ("training:\n  learning_rate: 0,001", "'0,001' should be a valid number"),
        ("training:\n  learning_rate: nan", "finite"),
        ("training:\n  steps: 100", "should leave room for warmup_steps"),
        ("model:\n  width: 50", "multiple of twice the heads"),
        ("model: small", "should be a section"),
        ("seeds: [1, 1]", "should all differ"),
        ("seeds: [0]\nseeds: [1]", "line 2, seeds: this key is set twice"),
        ("training:\n\tsteps: 5", "line 2: this is not valid YAML"),
        ("a: &a [*a]", "without end"),
        ("- steps", "holds no settings"),
        ("validation:\n  source: ftp://host/file", "https://"),
    ],
)  # fmt: skip
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError) as error:
        parse(tmp_path, text)
    assert message in str(error.value)


def test_the_command_line_overrides_single_keys(tmp_path):
    config = parse(tmp_path, "training: {batch_size: 7, steps: 30000}", {"training": {"steps": 40000}})
    assert (config.training.batch_size, config.training.steps) == (7, 40000)
    with pytest.raises(InputError, match=r"--config or --configfile, training\.step:"):
        parse(tmp_path, "training: {batch_size: 7}", {"training": {"step": 1}})


def test_a_missing_file_is_named():
    with pytest.raises(InputError, match=r"absent\.yaml: it cannot be read"):
        load(Path("absent.yaml"))
