"""`veilcap.audit_archive`: examine each group of an archive, and write the report's folder."""

import json
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, cast

import numpy as np

from veilcap import __version__
from veilcap.audit.findings import Exhibit, Finding, examine, untried
from veilcap.audit.groups import Group, Sample
from veilcap.audit.learning import LEARN_FROM
from veilcap.audit.measures import Json, sensitivity
from veilcap.audit.page import to_html
from veilcap.audit.pairs import LEAST_PAIRS, PAIRS
from veilcap.audit.plain import photo_like, photos_of
from veilcap.audit.sealed import SEALED_SUFFIXES, examine_sealed, is_sealed
from veilcap.audit.specimens import OTHER_SUFFIXES, SUFFIXES, Specimen
from veilcap.base.arguments import Paths, as_list, as_path
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath, read_versioned, require_writable_folder, write_atomic
from veilcap.base.progress import progress
from veilcap.base.wording import counted
from veilcap.ciphers import as_array_cipher, cipher_for
from veilcap.ciphers.array_cipher import ArrayKey
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Pixels, as_pixels, encode_picture
from veilcap.steps.pipeline import GivenKey, InputPipeline
from veilcap.storage.finding import gather_inputs, is_litter
from veilcap.storage.sources import Source

log = logging.getLogger(__name__)

FORMAT, VERSION = "veilcap-audit", 1
AUDITED_SUFFIXES = SUFFIXES | OTHER_SUFFIXES | SEALED_SUFFIXES
_FOLDERS = ("lenses", "recovered")
_SEEN_CAPTIONS = 4  # for each group


@dataclass(frozen=True)
class Scope:
    limit: int
    groups: int
    pairs: int = PAIRS
    plain: StrPath | None = None
    key: GivenKey = None

    def __post_init__(self) -> None:
        if self.limit < 0 or self.groups < 1:
            raise VeilcapError("--limit must be 0 or more, and --groups 1 or more")
        if not LEAST_PAIRS <= self.pairs <= 48:
            raise VeilcapError(f"--pairs takes a number from {LEAST_PAIRS} to 48")


def audit_archive(
    inputs: Paths | None,
    output: StrPath,
    *,
    plain: StrPath | None = None,
    key: GivenKey = None,
    pairs: int = PAIRS,
    limit: int = 32,
    groups: int = 32,
    model: StrPath | None = "default",
    transform: str = "fourier",
    parameters: Mapping[str, float] | None = None,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
) -> Json:
    """Try to recover the photos in ciphertexts, with no key. Returns what report.json holds.

    The largest `groups` groups are tried, and `limit` ciphertexts shown. `model` captions them,
    unless it is None. `transform` and `parameters` say how arrays were made. `plain` is a folder
    with some of the photos, `pairs` of which the attack may know. `key` only measures sensitivity.
    """
    return audit_sources(
        gather_inputs(as_list(inputs), as_path(files_from), AUDITED_SUFFIXES),
        Path(output),
        Transform.named(transform, parameters),
        LazyCaptioner(model, device=device, backend=backend, precision=precision),
        Scope(limit, groups, pairs, plain, key),
        overwrite=overwrite,
    )


class LazyCaptioner:
    """The model is loaded only if there is a photo to caption."""

    def __init__(self, model: StrPath | None, **runtime: Any) -> None:
        self.model, self.runtime = model, runtime

    def add_captions(self, wanted: Sequence[tuple[Pixels, Json, str]]) -> str | None:
        """Each picture's goes into its entry, by that name. Returns why there are none.

        A model that cannot be had must not cost the audit.
        """
        if self.model is None or not wanted:
            return None
        from veilcap.steps.captioner import load

        photos = [pixels for pixels, *_ in wanted]
        try:
            captioner = load(self.model, **self.runtime)
            captions = captioner.caption([np.broadcast_to(x, (*x.shape[:2], 3)) for x in photos])
        except VeilcapError as error:
            log.error("error: the photos get no captions: %s", error)
            return str(error)
        for (_, entry, name), result in zip(wanted, captions, strict=True):
            entry[name] = result.caption
        return next((result.error for result in captions if result.error), None)


def audit_sources(
    sources: Sequence[Source],
    output: Path,
    arrays_transform: Transform,
    lazy: LazyCaptioner,
    scope: Scope,
    *,
    overwrite: bool,
) -> Json:
    earlier = _earlier_files(output, overwrite)
    require_writable_folder(output)
    key = cast(ArrayKey | None, InputPipeline.load(scope.key).key)
    if key:
        as_array_cipher(cipher_for(key), "--key")
    sources = _apart_from(sources, output, scope.plain)
    open_to_attack = [x for x in sources if not is_sealed(x)]
    known = {} if scope.plain is None else photos_of(open_to_attack, scope.plain)
    sample = Sample(open_to_attack, arrays_transform, known)
    if key and not any(x.key_id == key.id or (not x.cipher and known) for x in sample.groups):
        raise VeilcapError(
            "--key: this key made none of these ciphertexts. If the files do not name their key, "
            "as pictures and arrays do not, give --plain too."
        )
    sealed = examine_sealed(list(filter(is_sealed, sources)), scope.limit, sample.errors)
    findings = _examine_all(sample, scope, known, key)
    if key and not any(x.entry["sensitivity"] or x.group.key_id == key.id for x in findings):
        raise VeilcapError(
            "--key: this key does not make these ciphertexts from the photos in --plain"
        )
    if not (findings or sealed):
        raise VeilcapError("no ciphertext could be read")
    recovered = [x for finding in findings for x in finding.exhibits if "recovered" in x.views]
    seen = [x for finding in findings for x in finding.exhibits[:_SEEN_CAPTIONS]]
    no_captions = lazy.add_captions(
        [(x.seen, x.entry, "caption_as_it_is") for x in seen]
        + [(x.views["recovered"], x.entry, "caption") for x in recovered]
    )
    _name_files(findings, recovered)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "veilcap": __version__,
        "files": sample.listed,
        "examined": sample.examined,
        "groups": [finding.entry for finding in findings],
        "sealed": sealed,
        "errors": sample.errors | ({"captions": no_captions} if no_captions else {}),
    }
    page = to_html(document, findings)

    output.mkdir(mode=0o700, parents=True, exist_ok=True)
    output.chmod(0o700)
    for file in earlier:
        file.unlink(missing_ok=True)
    # First, since it lists the rest: --overwrite can then clear up after an interrupted audit.
    text = json.dumps(document, indent=1) + "\n"
    write_atomic(output / "report.json", text, overwrite=overwrite, private=True)
    write_atomic(output / "report.html", page, overwrite=overwrite, private=True)
    for finding in findings:
        if finding.lens:
            finding.lens.save(output / finding.entry["lens"], overwrite=overwrite)
    for exhibit in recovered:
        data = encode_picture(exhibit.views["recovered"], "PNG")
        write_atomic(output / exhibit.entry["recovered"], data, overwrite=overwrite, private=True)
    return document


def _apart_from(sources: Sequence[Source], *folders: StrPath | None) -> Sequence[Source]:
    """An input folder may hold the known photos, or an earlier report."""
    inner = tuple(os.path.join(os.path.abspath(x), "") for x in folders if x)  # noqa: PTH100, PTH118
    kept = [x for x in sources if x.remote or not os.path.abspath(str(x.path)).startswith(inner)]  # noqa: PTH100
    return kept or sources


def _examine_all(
    sample: Sample, scope: Scope, known: Mapping[str, Source], key: ArrayKey | None
) -> list[Finding]:
    tried, limit = sample.groups[: scope.groups], scope.limit
    findings: list[Finding] = []
    for done, group in enumerate(reversed(tried)):  # so that the largest takes what is left over
        share = math.ceil(limit / (len(tried) - done)) if limit >= len(tried) - done else 0
        # A few more than the attack may know, to judge it by.
        if specimens := sample.load(group, max(share, LEARN_FROM), known, scope.pairs + 4):
            photos = _known_photos(specimens, known, sample)
            everyone = _with_progress(sample, group)
            finding = examine(group, specimens, everyone, photos, shown=share, pairs=scope.pairs)
            if key and (photo := _photo_for(key, group, photos)) is not None:
                finding.entry["sensitivity"] = sensitivity(photo, key)
            finding.entry["ciphertexts"] = len(group.members)
            limit -= len(finding.exhibits)
            findings.insert(0, finding)
            log.info("Examined %d of %s.", done + 1, counted(len(tried), "group"))
    largest = counted(scope.groups, "group")
    reason = f"not tried, since --groups limits the audit to the largest {largest}"
    return findings + [untried(group, reason) for group in sample.groups[scope.groups :]]


def _known_photos(
    specimens: Sequence[Specimen], known: Mapping[str, Source], sample: Sample
) -> dict[Specimen, Pixels]:
    photos = {}
    for specimen in (x for x in specimens if x.name in known):
        try:
            photos[specimen] = photo_like(known[specimen.name], specimen)
        except VeilcapError as error:
            sample.fail(f"the photo of {specimen.name}", error)
    return photos


def _with_progress(sample: Sample, group: Group) -> Iterator[Specimen]:
    with progress("comparing", len(group.members), "file") as bar:
        for specimen in sample.each(group):
            yield specimen
            bar.update()


def _photo_for(key: ArrayKey, group: Group, photos: Mapping[Specimen, Pixels]) -> Pixels | None:
    if group.key_id == key.id and isinstance(first := group.members[0], Source):
        return as_array_cipher(cipher_for(key), "--key").open_pixels(first, key)
    if group.cipher or not photos:
        return None
    specimen, known = next(iter(photos.items()))
    cipher, photo = as_array_cipher(cipher_for(key), "--key"), as_pixels(known)
    made = cipher.as_picture(cipher.encrypt(photo, key))
    if np.iscomplexobj(made) != specimen.is_field or made.size != 3 * specimen.field[0].size:
        return None
    both = np.array(np.broadcast_arrays(made, specimen.picture), complex).reshape(2, -1)
    return photo if abs(np.corrcoef(both)[0, 1]) > 0.9 else None  # whatever its scale


def _name_files(findings: Sequence[Finding], recovered: Sequence[Exhibit]) -> None:
    for finding in findings:
        if finding.lens:
            finding.entry["lens"] = f"lenses/{finding.group.name}.safetensors"
    stems = [
        PurePosixPath("recovered", *(part for part in x.stem.split("/") if part != ".."))
        for x in recovered
    ]
    taken = {str(folder).casefold() for stem in stems for folder in stem.parents}
    for exhibit, stem in zip(recovered, stems, strict=True):
        name, copies = f"{stem}.png", 1
        while name.casefold() in taken:
            name = f"{stem}-{(copies := copies + 1)}.png"
        taken.add(name.casefold())
        exhibit.entry["recovered"] = name


def _earlier_files(output: Path, overwrite: bool) -> list[Path]:
    """The lenses and photos of an earlier audit in `output`, which must hold one or be empty."""
    if not output.exists() or (
        output.is_dir() and all(is_litter(x.name) for x in output.iterdir())
    ):
        return []
    if not (record := output / "report.json").is_file():
        raise VeilcapError(f"{output}: exists, and is not an audit's folder. Choose a new one.")
    groups = read_versioned(record, FORMAT, VERSION).get("groups")
    if not overwrite:
        raise VeilcapError(f"{output}: holds an audit. Choose a new folder, or pass --overwrite.")
    try:
        names = [group["lens"] for group in groups or ()]
        names += [photo["recovered"] for group in groups or () for photo in group["photos"]]
        files = [(output / name).resolve() for name in names if name]
    except (KeyError, TypeError, ValueError):
        raise VeilcapError(f"{record}: is damaged. Choose a new folder.") from None
    return [x for x in files if any(x.is_relative_to(output.resolve() / y) for y in _FOLDERS)]
