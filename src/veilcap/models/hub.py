"""Files from the model hub, or from a folder on a machine that cannot reach it."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import atomic_writer, cache_folder
from veilcap.base.settings import Settings
from veilcap.models.description import EncoderSettings

log = logging.getLogger(__name__)

ENCODER_FILE = "model.safetensors"


class WeightsUnavailableError(VeilcapError):
    """Weights are neither in the cache nor within reach."""


class Snapshot(Settings):
    """Some files of a repository, pinned by their hashes."""

    repository: str
    revision: str
    files: dict[str, str]  # name → SHA-256

    def file(self, name: str, folder: Path | None = None) -> Path:
        """From `folder`, veilcap's cache or the hub. All of a snapshot's files lie side by side."""
        place = _chosen(folder)
        if place and (place / self.repository).is_dir():
            file = place / self.repository / name
        elif all((self._kept / other).is_file() for other in self.files):
            file = self._kept / name
        elif place:
            raise WeightsUnavailableError(
                f"{place}: has no folder {self.repository}, with {', '.join(self.files)}. Add it, "
                "or name the model that this data is for, such as --model balanced."
            )
        else:
            file = download(self.repository, name, self.revision)
        if sha256(file) != self.files[name]:
            raise FormatError(
                f"{file}: is damaged, or is not that of {self.repository} at {self.revision}"
            )
        return file

    def folder(self, chosen: Path | None = None) -> Path:
        [parent] = {self.file(name, chosen).parent for name in self.files}
        return parent

    def keep_in_cache(self, chosen: Path | None = None) -> None:
        folder = self.folder(chosen)
        for name in self.files:
            _keep(folder / name, self._kept / name)

    @property
    def _kept(self) -> Path:
        return cache_folder("encoders") / self.revision


def download(repository: str, name: str, revision: str | None = None) -> Path:
    """With a warm cache, no connection is made. The file's folder is named by its commit."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _downloading(f"{repository}: {name}"):
        file = try_to_load_from_cache(repository, name, revision=revision)
        if not isinstance(file, str):
            log.info("Downloading %s from %s", name, repository)
            file = hf_hub_download(repository, name, revision=revision)
    return Path(file)


def download_all(repository: str, commit: str, patterns: list[str]) -> Path:
    """The folder with the matching files at the repository's top. A warm cache is not checked."""
    from huggingface_hub import snapshot_download

    fetch = partial(
        snapshot_download,
        repository,
        revision=commit,
        allow_patterns=patterns,
        ignore_patterns="*/*",
    )
    # The hub's own cache does not tell a whole download from one that was stopped.
    whole = cache_folder("hub") / hashlib.sha256(f"{repository}@{commit}".encode()).hexdigest()
    if whole.exists():
        with suppress(OSError):
            return Path(fetch(local_files_only=True))
    log.info("Downloading %s", repository)
    with _downloading(f"{repository}:"):
        folder = Path(fetch())
    whole.touch()
    return folder


@contextmanager
def _downloading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's errors differ between versions and HTTP clients
        cause = str(error).strip().partition("\n")[0]
        raise WeightsUnavailableError(
            f"{what} could not be downloaded ({cause}). For an offline machine, run "
            "`veilcap fetch` on another and copy its cache, or pass the weights as --encoder-data."
        ) from error


def encoder_file(
    repository: str, settings: EncoderSettings, folder: Path | None = None
) -> tuple[Path, EncoderSettings]:
    """An encoder's weights, and its settings with the revision and checksum filled in."""
    revision = settings.revision
    if place := _chosen(folder):
        candidates = place / repository / ENCODER_FILE, place / ENCODER_FILE, place
        found = [file for file in candidates if file.is_file()]
        if not found:
            raise WeightsUnavailableError(f"{place}: has no {ENCODER_FILE} of {repository}")
        file = found[0]
    elif settings.sha256 and _kept(settings).is_file():
        file = _kept(settings)
    else:
        file = download(repository, ENCODER_FILE, revision or None)
        revision = file.parent.name
    checksum = sha256(file)
    if settings.sha256 not in ("", checksum):
        raise FormatError(
            f"{file}: is damaged, or is not the file of {repository} that the model was trained "
            f"with (revision {settings.revision or 'unknown'})"
        )
    return file, settings.model_copy(update={"revision": revision, "sha256": checksum})


def keep_in_cache(file: Path, settings: EncoderSettings) -> None:
    """So that a copy of veilcap's cache is all that an offline machine needs."""
    _keep(file, _kept(settings))


def _keep(file: Path, target: Path) -> None:
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        try:
            os.link(file.resolve(), target)
        except OSError:  # another disk
            with file.open("rb") as source, atomic_writer(target, overwrite=True) as copy:
                shutil.copyfileobj(source, copy)


def _kept(settings: EncoderSettings) -> Path:
    return cache_folder("encoders") / f"{Path(settings.sha256).name}.safetensors"


def _chosen(folder: Path | None) -> Path | None:
    chosen = folder or os.environ.get("VEILCAP_ENCODER_DATA")
    return Path(chosen).expanduser() if chosen else None


def sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
