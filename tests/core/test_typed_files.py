"""The config and the targets list, as people type them."""

import pytest

from plmflow.core.errors import InputError
from plmflow.core.settings import overrides_as_typed
from plmflow.pipeline.plan import listed_jobs
from plmflow.study import load_study, make_plan

CONFIG = """\
validation:
  source: my data/valid.fasta
training:
  steps: 100000
methods:
  light: {like: replay, weight: 0.1, ranges: {weight: [0.1, 0.9]}}
  both:
    combine: [light, shrink_perturb]
datasets:
  "2011_12": {release: "2011_12"}
intersections:
  years: ["2011_12", "2015"]
references:
  amplify: some/name
figures:
  colours:
    light: "#001122"
"""
TARGETS = ["results/ledger/2015/summary.json", "results/copep/2015/replay.json"]


@pytest.fixture
def load(workdir):
    (workdir.path / "config").mkdir()
    workdir.add_release("2015", release="2015_12")

    def study(text, overrides=None):
        (workdir.path / "config/config.yaml").write_text(text)
        return load_study(overrides)

    return study


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ('"#001122"', "001122"),
        ('"2011_12"', "2011_12"),
        ("\n  ", "\n\xa0\xa0"),
        (": ", ":\xa0"),
        ("\n", "\xa0\n"),
        ("100000", "100000.0"),
    ],
)
def test_a_config_means_the_same_however_it_was_typed(load, clean, typed):
    config = load(CONFIG.replace(clean, typed)).config
    assert config == load(CONFIG).config
    assert (config.figures.colours, config.datasets["2011_12"].release) == ({"light": "#001122"}, "2011_12")


def test_a_no_break_space_within_a_path_is_kept(load):
    assert load(CONFIG.replace("my data", "my\xa0data")).config.validation.source == "my\xa0data/valid.fasta"


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ('"#001122"', "#0072B2", "line 17, figures.colours.light: it has no colour: a '#' starts a comment"),
        ('\n    light: "#001122"', " {light: #0072B2}", "A '#' starts a comment"),
        ('light: "#', 'lihgt: "#', "no method or condition 'lihgt'. Did you mean 'light'"),
        ("100000", "100.000", "line 4, training.steps: '100.000' should be written as 100 or as 100000"),
        ("weight: 0.1,", "weight: 0,1,", "line 6: a comma cuts a number in two"),
        ("[0.1, 0.9]", "[0.1]", "ranges.weight.1: a value is missing"),
        ("some/name", "", "line 14, references.amplify: it has no value"),
        ("some/name", "\u201csome/name\u201d", "line 14: \u201csome/name\u201d is in curly quotes"),
        ("my data/valid.fasta", r'"data\new.fasta"', "a backslash starts an escape"),
        ("my data/valid.fasta", r'"C:\Users\a.fasta"', "a backslash starts an escape"),
        ("my data/valid.fasta", r'"\U99999999"', "a backslash starts an escape"),
        ("my data/valid.fasta", r'"a\0"', "a backslash starts an escape"),
        ("my data/valid.fasta", "file://[a/b", "should be a valid address"),
        ("some/name", "{{ name }}", "line 14: a list or a section stands where a key should"),
    ],
)
def test_a_slip_in_a_config_is_named(load, clean, typed, message):
    with pytest.raises(InputError) as error:
        load(CONFIG.replace(clean, typed))
    assert message in str(error.value)


def test_configfiles_are_read_as_typed_and_in_snakemakes_order(load, tmp_path):
    (tmp_path / "a").write_text("datasets: {2014_01: {release: 2014_01}}\ntraining: {steps: 030000, batch_size: 1}")
    (tmp_path / "b").write_text("training: {batch_size: 2, weight_decay: 0.2}\nintersections: {years: [2014_01, 2015]}")
    overrides = overrides_as_typed([tmp_path / "a", tmp_path / "b"], {"training": {"weight_decay": "0.3"}})
    config = load(CONFIG, overrides).config
    assert (config.datasets["2014_01"].release, config.intersections.years) == ("2014_01", ("2014_01", "2015"))
    assert (config.training.steps, config.training.batch_size, config.training.weight_decay) == (30_000, 2, 0.3)


@pytest.mark.parametrize(
    "line", ["\ufeff{}\r\n", "\u201c{}\u201d\n", '"{}",,\n', "{};# why\n", " ./{}\t# why\n\n", "\ufeff# why\n{}\n"]
)
def test_a_targets_list_means_the_same_however_it_was_typed(load, workdir, line):
    (workdir.path / "list.txt").write_bytes("".join(map(line.format, TARGETS)).encode())
    assert [str(job.output) for job in listed_jobs(make_plan(load("targets: list.txt")))] == TARGETS


def test_an_endless_target_is_refused_briefly(load, workdir):
    (workdir.path / "list.txt").write_text("results/" * 100_000)
    with pytest.raises(InputError, match=r"line 1, .{200}: it is over 4,096 characters"):
        listed_jobs(make_plan(load("targets: list.txt")))
