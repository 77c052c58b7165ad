"""Numbers as messages give them."""


def counted(number: int, one: str, many: str | None = None) -> str:
    """The number with the words that agree with it: "1 file is", or "1,200 files are".

    `many` may be left out if it is `one` with an s.
    """
    if number == 1:
        return f"1 {one}"
    return f"{number:,} {many or one + 's'}"


def byte_size(count: int) -> str:
    """To three digits, in the unit that suits it: "1.20kB", or "35.0GB"."""
    from tqdm import tqdm  # slow to import, and every command imports this module

    return tqdm.format_sizeof(count, "B")
