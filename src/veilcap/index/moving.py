"""Making an index follow its vault: to the vault's keys, and to a new vault's place."""

import logging
import secrets
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from veilcap.base.errors import VeilcapError, WrongKeyError
from veilcap.base.files import write_atomic
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.header import is_age
from veilcap.ciphers.age.sealed import NewFile, audience
from veilcap.index.catalogue import Catalogue, File
from veilcap.index.corrections import Corrections
from veilcap.index.database import Database
from veilcap.index.entries import as_blob
from veilcap.index.keys import KEYS_FORMAT, SALT_BYTES, IndexKey, keys_file
from veilcap.storage.sources import HEAD_BYTES, Source
from veilcap.storage.url import Place
from veilcap.vault.layout import settle
from veilcap.vault.paths import VaultPath

log = logging.getLogger(__name__)


def key_that_opens(path: Path, keys: Sequence[AgeKey]) -> AgeKey:
    for key in keys[:-1]:
        with suppress(WrongKeyError), closing(Database(path, key)):
            return key
    with closing(Database(path, keys[-1])):
        return keys[-1]


def follow(path: Path, key: AgeKey, moves: Mapping[str, Place]) -> None:
    """`moves` has the files' new places by their old locations. Their pictures stay as they are."""
    with closing(Database(path, key)) as database, database.writing() as connection:
        for place, known in Catalogue(database, key).known().items():
            if target := moves.get(known.location):
                name, mark, page = known.name.partition("#page=")
                if not known.location.endswith(target.name):  # it was a.jpg.age
                    name = name.rpartition(".")[0]
                file = File.of(name + mark + page, Source(name, target))
                new_place = file.at(known.page).place
                connection.execute(
                    "UPDATE OR IGNORE files SET place = ?, location = ?, name = ?, stamp = NULL "
                    "WHERE place = ?",
                    [new_place, as_blob(file.location), as_blob(file.name), place],
                )
        Corrections(database).note_files()


def share(path: Path, key: AgeKey, sources: Sequence[Source]) -> None:
    """Open an index to its vault's keys, but only while it holds nothing else than that vault."""
    readers: Sequence[bytes] = key.public_keys[:1]
    top = sources[0].path
    manifest = top.contents.manifest if isinstance(top, VaultPath) else None
    is_shared = manifest is not None and len(manifest.recipients) > 1
    if not (is_shared or keys_file(path).exists()):
        return
    with closing(Database(path, key)) as database:
        if not database.is_encrypted:
            return
        if database.is_borrowed:
            raise VeilcapError(
                f"{path}: was made with another key of its vault. Yours can search and correct "
                "it, but only that key can add to it. Choose a new file for an index of your own."
            )
        locations = [x.location for x in Catalogue(database, key).known().values()]
    if isinstance(top, VaultPath) and manifest and manifest.has_authentic_recipients:
        locations += [File.of(source.name, source).location for source in sources]
        if all(top.path_at(location) is not None for location in locations):
            readers = sorted(manifest.recipients)
    if _audience(path, key) != (audience(readers) if len(readers) > 1 else None):
        give_fresh_key(path, key, key, readers)


def give_fresh_key(path: Path, key: AgeKey, new_key: AgeKey, readers: Sequence[bytes]) -> None:
    """The index is replaced at one stroke, so one of the two keys opens it at any time."""
    path, shared = path.resolve(), keys_file(path)
    if shared.exists() and not is_age(Source(str(shared), shared).read(HEAD_BYTES)):
        raise VeilcapError(f"{shared}: is in the way of the index's keys. Move it away.")
    maker = next(part for part in new_key.parts() if part.public_keys[0] in readers)
    fresh = IndexKey.of(maker, secrets.token_bytes(SALT_BYTES))
    copy = path.with_name(f".veilcap-{path.name}.partial")
    write_atomic(copy, b"", overwrite=True, private=True)
    try:
        with closing(Database(path, key)) as database, database.reading() as connection:
            connection.execute("ATTACH DATABASE ? AS fresh KEY ?", [str(copy), fresh.literal])
            with database.writing():
                connection.execute("SELECT sqlcipher_export('fresh')").fetchall()
                for name in ("application_id", "user_version"):
                    [(value,)] = connection.execute(f"PRAGMA main.{name}")
                    connection.execute(f"PRAGMA fresh.{name} = {value}")
        copy.replace(path)
    finally:
        copy.unlink(missing_ok=True)
    settle([path])
    if len(readers) == 1:
        if shared.exists():
            shared.unlink()
            log.warning(f"{path}: now opens only for your key.")
        return
    plain = KEYS_FORMAT + fresh.secret
    sealed = b"".join(NewFile(readers).pieces([plain], len(plain), label=fresh.salt))
    write_atomic(shared, sealed, overwrite=True)
    log.info(f"{path}: opens for each of the vault's keys. The others need {shared} beside it.")


def _audience(path: Path, key: AgeKey) -> bytes | None:
    """Of the index's keys file, if there is one."""
    if not keys_file(path).exists():
        return None
    with suppress(VeilcapError):
        sealed = key.open(Source(path.name, keys_file(path)))
        with path.open("rb") as file:  # a kill may have left the file of an earlier key
            is_current = sealed.label == file.read(SALT_BYTES)
        if sealed.note and is_current:
            return sealed.note.audience
    return b"unknown"
