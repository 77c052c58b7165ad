"""`encrypt` into a vault. It places files as any conversion does, and stores them otherwise."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.files import require_writable_folder
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.cipher import Sealing, mixed_kinds
from veilcap.ciphers.contract import Conversion
from veilcap.jobs.contract import Policy, Report
from veilcap.jobs.converting.job import ConvertedFiles
from veilcap.jobs.file_per_input import Task
from veilcap.storage.places import require_writable
from veilcap.storage.sources import Source
from veilcap.storage.url import Place
from veilcap.vault.contents import Contents
from veilcap.vault.creating import create_marker
from veilcap.vault.entries import checked_path
from veilcap.vault.holding import Holder
from veilcap.vault.keyless import KeylessWriter
from veilcap.vault.layout import LOGS, is_vault, stored_files
from veilcap.vault.objects import padded_length
from veilcap.vault.paths import VaultPath
from veilcap.vault.writing import Writer

log = logging.getLogger(__name__)


def open_writer(folder: Place, key: AgeKey | None, public_keys: Sequence[bytes]) -> Writer:
    """The vault is made if there is none."""
    require_writable(folder)
    if isinstance(folder, Path):
        require_writable_folder(folder)
    if not (is_vault(folder) or stored_files(folder, LOGS)):
        create_marker(folder, public_keys)
    for notice in mixed_kinds(public_keys):
        log.warning(notice)
    if key is None:
        return KeylessWriter(folder, public_keys)
    return Holder.for_adding(Contents.read(folder, key), public_keys)


def add_to_vault(
    sources: Sequence[Source], vault: Place, under: str, sealing: Sealing, policy: Policy
) -> Report:
    if policy.overwrite and sealing.key is None:
        raise VeilcapError("--overwrite: only the holder of a key can replace a vault's files")
    writer = open_writer(vault, sealing.key, sealing.public_keys)
    work = _VaultSealing(sealing.key, writer.public_keys, sealing.include_encrypted, writer=writer)
    policy = Policy(policy.overwrite, not policy.overwrite, policy.protected)
    job = _VaultFiles(sources, VaultPath.of(writer.contents, under), policy)
    job.writer = writer
    writer.expect([f"{under}/{x.name}" if under else x.name for x in sources])
    try:
        report = job.run(work)
    except KeyboardInterrupt:
        writer.flush()
        raise
    writer.close()
    repaired = 0 if policy.overwrite else len(work.repaired & set(sources))
    report.written, report.skipped = report.written + repaired, max(report.skipped - repaired, 0)
    for name, cause in writer.contents.faults.items():
        report.fail(Source(str(vault / name), vault / name), VeilcapError(cause))
    return report


@dataclass(frozen=True)
class _VaultSealing(Sealing):
    writer: Writer = field(kw_only=True)
    repaired: set[Source] = field(default_factory=set)
    output_suffix = None

    @property
    def may_replace(self) -> bool:
        return self.key is not None

    @property
    def settings(self) -> object:
        return [super().settings, self.may_replace]

    def output_name(self, source: Source) -> str:
        return checked_path(source.name)

    def guess_bytes(self, length: int) -> int:
        return super().guess_bytes(padded_length(length))

    def source_modified(self, output: Source) -> int | None:
        return output.modified()

    def is_output(self, source: Source, output: Source) -> bool:
        """If the manifest names this content and its object is not whole, it is sealed again."""
        path = _path_of(output.path)
        entry = self.writer.contents.files[path][0]
        if entry.size != source.length() or entry.sha256 != source.digest():
            return False
        if not self.writer.is_whole(path):
            self.writer.add(source, path, expected=entry.sha256)
            self.repaired.add(source)
            log.warning(f"{path}: was missing or damaged in the vault, and has been repaired")
        return True


class _VaultFiles(ConvertedFiles):
    writer: Writer

    @property
    def _disk(self) -> Place:
        return self.writer.contents.folder

    def _store(self, work: Conversion, source: Source, task: Task) -> tuple[Place, str | None]:
        return self._copy(source, task.output.path), None

    def _copy(self, source: Source, place: Place) -> Place:
        assert isinstance(place, VaultPath)
        return place.holding(self.writer.add(source, place.path))


def _path_of(place: Place) -> str:
    assert isinstance(place, VaultPath)
    return place.path
