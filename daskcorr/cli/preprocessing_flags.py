"""A flag for each option of the preprocessing steps, and one for their presets."""

import click

from daskcorr.preprocessing.registry import OPTIONS, Option
from daskcorr.presets import PRESETS


def _flag(option: Option) -> click.Option:
    kind = click.IntRange(min=option.least) if option.kind is int else option.kind
    name = f"--{option.name.replace('_', '-')}"
    return click.Option([name], type=kind, is_flag=kind is bool, help=option.help)


FLAGS = (
    click.Option(
        ["--preset"],
        type=click.Choice(list(PRESETS)),
        help="The usual steps for raw counts; the flags below change them.",
    ),
    *map(_flag, OPTIONS.values()),
)
