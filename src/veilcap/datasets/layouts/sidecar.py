"""A file beside each photo: text with a caption on each line, a JSON record, or XMP."""

from veilcap.base.errors import VeilcapError
from veilcap.base.wording import counted
from veilcap.ciphers import plain_name
from veilcap.datasets.dataset import Kind, Problem
from veilcap.datasets.layouts.listing import Listing, ReadContext
from veilcap.datasets.layouts.records import read_records, with_photo
from veilcap.datasets.matching import NameIndex, PhotoIndex
from veilcap.datasets.names import fold, is_original, is_photo_name, split_suffixes
from veilcap.media.xmp import Packet
from veilcap.storage.sources import Source
from veilcap.text.reading import decode_text, json_values, read_within

MAX_SIDECAR_BYTES = 2**20


def is_sidecar_name(file: str) -> bool:
    return file.lower().endswith((".txt", ".caption"))


def pair_sidecars(
    texts: list[str], files: list[str], elsewhere: PhotoIndex | None
) -> dict[str, list[str]]:
    """Those of `texts` that are named after photos, beside them or elsewhere, with those photos."""
    photos = NameIndex(dict.fromkeys(plain_name(x) for x in files if texts and is_photo_name(x)))
    has_others = any(is_photo_name(x) and not is_original(x) for x in files if texts)
    pairs = {}
    for text in texts:
        stem = text.rpartition(".")[0]  # of `a.txt`, or of `a.jpg.txt`
        if names := [name for name in photos.alike(stem) if fold(name).startswith(fold(stem))]:
            named = [name for name in names if fold(name) == fold(stem) and is_original(name)]
            pairs[text] = named or [name for name in names if not is_original(name)] or names
        elif elsewhere and (found := elsewhere.find(stem).files):
            bare = split_suffixes(stem)[0]
            suffixes = (split_suffixes(plain_name(file))[1] for file in found)
            pairs[text] = [bare + suffix for suffix in dict.fromkeys(suffixes)]
    # Among other photos, a lone `captions.txt` does not speak of `captions.pdf`.
    is_lone = has_others and len(pairs) == 1 and all(map(is_original, *pairs.values()))
    return {} if is_lone else pairs


def read_sidecars(pairs: dict[str, list[str]], context: ReadContext) -> Listing:
    listing = Listing(context, "", "sidecar")
    # `a.png.txt` is surer than `a.txt`, which then speaks only for `a.jpg`.
    own = {names[0] for text, names in pairs.items() if is_photo_name(text.rpartition(".")[0])}
    for text, names in _one_kind(pairs, listing).items():
        if len(names) > 1:
            names = [name for name in names if name not in own] or names
        if len(names) > 1:
            listing.notices.append(
                f"{text}: used for each of {', '.join(names)}. To caption them apart, name the "
                f"text files as in {names[0]}.txt."
            )
        lines = read_lines(context.source(text), listing)
        if lines is None or (not lines and text.lower().endswith(".xmp")):
            continue
        for name in names:
            # `a.txt` and `a.jpg.txt` are often copies.
            if name not in listing.entries or listing.entries[name].captions != lines:
                listing.add(text, name, lines or [None])
    return listing


def _one_kind(pairs: dict[str, list[str]], listing: Listing) -> dict[str, list[str]]:
    """Where a photo has both, `.caption` is its sentence, and `.txt` often a tagger's list."""
    kinds = {text: text.rpartition(".")[2].lower() for text in pairs}
    asked = (listing.context.options.caption_column or "").lower().replace(".", "").split(",")
    if chosen := {text: names for text, names in pairs.items() if kinds[text] in asked}:
        return chosen
    filled = (x for x in pairs if kinds[x] == "caption" and not _is_empty(x, listing))
    preferred = {name for text in filled for name in pairs[text]}
    kept = {k: names for k, names in pairs.items() if kinds[k] != "txt" or {*names} - preferred}
    if count := len(pairs) - len(kept):
        listing.notices.append(
            f"{counted(count, 'photo has', 'photos have')} a .caption file and a .txt file, and "
            "the .txt is not used. "
            "--read caption_column=txt takes it instead, and caption_column=caption,txt both."
        )
    return kept


def _is_empty(file: str, listing: Listing) -> bool:
    return not read_lines(listing.context.source(file), Listing(listing.context, file, ""))


def read_json_sidecars(pairs: dict[str, list[str]], context: ReadContext) -> Listing:
    listing, records = Listing(context, "", "sidecar"), []
    for file, names in pairs.items():
        try:
            data = read_within(context.source(file), MAX_SIDECAR_BYTES)
            for _, value in json_values(decode_text(data, file, context.options.encoding), file):
                record = value if isinstance(value, dict) else {"caption": value}
                records += [(file, with_photo(record, name)) for name in names]
        except VeilcapError as error:
            listing.problems.append(Problem(Kind.UNREADABLE_FILE, file, str(error)))
    read_records(records, listing)
    return listing


def read_lines(source: Source, listing: Listing) -> list[str] | None:
    """The lines that are not blank. None, with a problem noted, if the file cannot be read."""
    encoding = listing.context.options.encoding
    try:
        if source.name.lower().endswith(".xmp"):
            text = " ".join(Packet.read(source).alt_text.split())
        else:
            text = decode_text(read_within(source, MAX_SIDECAR_BYTES), source.name, encoding)
    except VeilcapError as error:
        listing.problems.append(Problem(Kind.UNREADABLE_FILE, source.name, str(error)))
        return None
    return [line.strip() for line in text.split("\n") if line.strip()]
