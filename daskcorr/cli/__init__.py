"""The `daskcorr` command. Heavy imports stay inside the commands, so that help is quick."""

import atexit
import errno
import gc
import warnings
from typing import Any

import click

from daskcorr import __version__
from daskcorr.cli import clusters, matrices, plan
from daskcorr.errors import InputError, MissingExtraError

_RESUME = "make room for the output and for --scratch, and run the same command to go on"


class _Commands(click.Group):
    """Turns each mistake of a user, and each warning, into one line."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        """As a program. Full collections during imports and at exit would take a fifth of a run."""
        gc.set_threshold(*gc.get_threshold()[:2], 1_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda text, *_, **__: click.echo(
                    f"Warning: {text}", err=True
                )
                return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(f"{error.format_message()} See --help.") from error
        except (InputError, MissingExtraError, OSError) as error:
            is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            message = f"the disk is full ({error}); {_RESUME}" if is_full else str(error)
            raise click.ClickException(" ".join(message.split())) from error


_OTHERS = clusters.annotate, clusters.enrich, matrices.convert, matrices.metrics, matrices.simulate


@click.group(
    cls=_Commands,
    commands=[*plan.JOBS, plan.plan, *_OTHERS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="daskcorr")
def main() -> None:
    """Distances, clusters, their stability and IGTD images from expression data."""
