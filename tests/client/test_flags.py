"""Flags are derived from the option declarations."""

from dataclasses import dataclass
from typing import Literal

import click
import pytest

from regfit.cli.fit import fit
from regfit.cli.options import add_flags
from regfit_core.specs.options import declare_option, list_options

RELEASED_FIT_FLAGS = """
    --kind --target --y --dataset --degree --lambda --name --features --exclude --categorical
    --standardize --no-standardize --solver --max-iterations --tolerance --timeout --folds --seed
    --missing --no-missing-values --literal-values --weights --weight-type --class-weight
    --positive --separator --quote --decimal --date-order --encoding --header --no-header
    --skip-rows --max-rows --sheet --missing-values --literal-labels --column-types
    --case-sensitive --no-case-sensitive --plot --no-wait --json --url
"""


@dataclass(frozen=True)
class ExampleSpec:
    knot_count: int | list[int] | Literal["auto"] = declare_option(1, "A searchable number.")
    use_offset: bool = declare_option(True, "A switch.")
    link: Literal["log", "identity"] = declare_option("log", "A choice.")
    groups: list[str] | None = declare_option(None, "Columns.", role="input")
    tokens: list[str | float] | None = declare_option(None, "Values.")
    delay_s: float = declare_option(1.0, "A duration.")
    ranges: dict[str, list[float]] | None = declare_option(None, "A mapping.")


def parse_flags(arguments: str) -> dict[str, object]:
    command = click.command()(add_flags(list_options(ExampleSpec))(lambda **_: None))
    values = command.make_context("example", arguments.split()).params
    return {name: value for name, value in values.items() if value is not None}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", {}),
        ("--knot-count 3,5", {"knot_count": [3, 5]}),
        ("--knot-count auto", {"knot_count": "auto"}),
        ("--no-use-offset", {"use_offset": False}),
        ("--link identity", {"link": "identity"}),
        ("--groups a,b", {"groups": ["a", "b"]}),
        ("--groups a,b --groups c", {"groups": ("a,b", "c")}),
        ("--tokens 1,5", {"tokens": ("1,5",)}),
        ("--delay 2.5", {"delay_s": 2.5}),
        ('--ranges {"a":[0,1]}', {"ranges": {"a": [0, 1]}}),
    ],
)
def test_a_declared_option_becomes_a_flag(arguments, expected):
    assert parse_flags(arguments) == expected


@pytest.mark.parametrize("arguments", ["--knot-count 1.5", "--link logit", "--ranges {"])
def test_a_value_of_the_wrong_type_is_a_usage_error(arguments):
    with pytest.raises(click.BadParameter):
        parse_flags(arguments)


def test_fit_has_every_released_flag_once():
    flags = [flag for parameter in fit.params for flag in parameter.opts + parameter.secondary_opts]
    assert set(RELEASED_FIT_FLAGS.split()) <= set(flags)
    assert len(flags) == len(set(flags))
