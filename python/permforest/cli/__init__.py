"""The `permforest` command. Its modules import only click at the top, so that `--help` is instant."""

import io
import sys
from importlib import import_module

import click

from permforest.cli.errors import format_error
from permforest.io.text import escape_control_characters

_COMMANDS = ["gwas", "importance", "report", "select", "study"]


class _Commands(click.Group):
    """Each command is `command` in the module of its name. Invalid input ends in one line and exit status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently when the reader, such as `head`, closes the pipe
        except click.UsageError as error:  # It may quote a file name from a shell glob.
            raise click.UsageError(escape_control_characters(error.format_message()), error.ctx) from error
        except (ValueError, OSError, MemoryError) as error:
            command = self.get_command(ctx, ctx.invoked_subcommand or "")
            raise click.ClickException(format_error(error, command)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="permforest")
def main() -> None:
    """Find which variables matter, with random forests."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The console's encoding may lack a character in a name.
