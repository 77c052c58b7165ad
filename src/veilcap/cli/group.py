"""A group of commands whose help gives each command's summary in full."""

from typing import Any

from typer.core import TyperGroup

_SUMMARY_LIMIT = 200  # characters, which is more than any summary has


class Group(TyperGroup):
    """Typer cuts a summary off at the end of its line. This wraps it instead."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = [
            (name, command.get_short_help_str(_SUMMARY_LIMIT))
            for name, command in self.commands.items()
            if not command.hidden
        ]
        with formatter.section("Commands"):
            formatter.write_dl(rows)
