"""What users' programs may rely on. A line of surface.txt may be added, and never changed or removed."""

import argparse
import inspect
from pathlib import Path

from plmflow import load, methods
from plmflow.cli.parser import build_parser
from plmflow.core.documents import FORMAT_VERSIONS
from plmflow.pipeline.job import Target, job_kinds
from plmflow.schema import config_schema
from plmflow.use.model import Model

from support.workdir import current_plan, plmflow

PINNED = Path(__file__).with_name("surface.txt")


def command_lines():
    (commands,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        for action in parser._actions:
            flag = action.option_strings[-1] if action.option_strings else action.dest.upper()
            yield from (f"command {name} {flag} {choice}".strip() for choice in action.choices or [""])


def config_keys(schema, section, prefix=""):
    for key, field in section.get("properties", {}).items():
        yield f"config {prefix}{key}"
        for name, within in (
            (key, field),
            (key, field.get("anyOf", [{}])[0]),
            (f"{key}.NAME", field.get("additionalProperties")),
        ):
            if isinstance(within, dict):
                definition = schema["$defs"][within["$ref"].rpartition("/")[2]] if "$ref" in within else within
                yield from config_keys(schema, definition, f"{prefix}{name}.")


def python_names():
    for name, function in {
        "load": load,
        **{f"load().{of}": getattr(Model, of) for of in vars(Model) if of[0] != "_"},
    }.items():
        yield f"python plmflow.{name}({', '.join(inspect.signature(function).parameters)})"
    for name in methods.__all__:
        kind = getattr(methods, name)
        for member in {*vars(kind), *kind.__annotations__}:
            if not member.startswith(("_", "model_")):
                value = vars(kind).get(member)
                arguments = f"({', '.join(inspect.signature(value).parameters)})" if inspect.isfunction(value) else ""
                yield f"python plmflow.methods.{name}.{member}{arguments}"


def target_paths(plan):
    """Of one year and one method, for the many that have the same form."""
    others = {*(release.year for release in plan.study.releases[:-1]), *plan.study.method_configs} - {"replay"}
    paths = (path for path, job in plan.jobs.items() if isinstance(job, Target))
    yield from (f"target {path}" for path in paths if not others & {*path.parts, path.stem})
    yield from (f"target {name}" for name in [*plan.groups, "figures"])


def test_the_surface_is_the_pinned_one(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    schema = config_schema()
    found = {*command_lines(), *config_keys(schema, schema), *python_names(), *target_paths(current_plan())}
    found |= {f"rule {rule}" for rule in job_kinds()} | {
        f"format {kind} {n}" for kind, last in FORMAT_VERSIONS.items() for n in range(1, last + 1)
    }
    pinned = set(PINNED.read_text().splitlines())
    assert not pinned - found, "this would break programs written against an earlier release"
    (workdir.path / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(found)))
    assert not found - pinned, f"if these are meant to be public for good, copy {workdir.path}/surface.txt"
