"""The base of every group of settings, and how their faults are put into words."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from veilcap.base.errors import FormatError


class Settings(BaseModel):
    """Frozen and checked. An unknown key is an error, since it is usually a misspelling."""

    # A validator is built when it is first used, since a command uses few of those it imports.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Any, origin: object, table: str | None = None) -> Self:
        """Check `values`, which came from `origin`, and name every fault at once."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                place = ".".join(map(str, (table, *fault["loc"]) if table else fault["loc"]))
                cause = fault["msg"].removeprefix("Value error, ")
                if fault["type"] == "extra_forbidden":
                    cause = "no such setting"
                faults.append(f"{place}: {cause}" if place else cause)
            raise FormatError(f"{origin}: {'; '.join(faults)}") from None
