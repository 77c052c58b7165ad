"""Who can open an index: choosing its readers, and giving it a fresh key for them."""

import logging
import secrets
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import VeilcapError, WrongKeyError
from veilcap.base.files import write_atomic
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.header import is_age
from veilcap.ciphers.age.sealed import NewFile, audience
from veilcap.index.catalogue import Catalogue, File
from veilcap.index.database import Database
from veilcap.index.keys import KEYS_FORMAT, SALT_BYTES, IndexKey, keys_file
from veilcap.index.matching import Matcher
from veilcap.index.pruning import some_names
from veilcap.storage.sources import HEAD_BYTES, Source
from veilcap.vault.contents import Contents
from veilcap.vault.layout import settle
from veilcap.vault.paths import VaultPath

log = logging.getLogger(__name__)


class Readers(NamedTuple):
    public_keys: Sequence[bytes]
    obstacle: str | None = None  # why the vault's other keys are not among them

    def warn(self, index: Path) -> None:
        if self.obstacle:
            log.warning(
                f"warning: {index}: does not open for the vault's other keys. {self.obstacle}"
            )


def key_that_opens(path: Path, keys: Sequence[AgeKey]) -> AgeKey:
    for key in keys[:-1]:
        with suppress(WrongKeyError), closing(Database(path, key)):
            return key
    with closing(Database(path, keys[-1])):
        return keys[-1]


def choose_readers(
    catalogue: Catalogue,
    key: AgeKey,
    vault: Contents | None,
    confirmed: Collection[bytes] = (),
    arriving: Sequence[Source] = (),
) -> Readers:
    """A vault's keys, if the index tells them nothing that the vault does not. Else `key` alone.

    The user vouches for the recipients `confirmed`, and is about to index the files `arriving`.
    """
    alone, manifest = key.public_keys[:1], vault.manifest if vault else None
    if vault is None or manifest is None or len(manifest.recipients) < 2:
        return Readers(alone)
    recipients = sorted(manifest.recipients)
    have_read = _audience(catalogue.database.path, key) == audience(recipients)

    matcher = Matcher.of(catalogue, vault)
    private = {
        match.row.name
        for match in matcher.matches()
        # What has left the vault may have been removed to keep it from those who join.
        if matcher.within(match.row.location) is None or not (match.is_held or have_read)
    }
    private |= {x.name for x in arriving if matcher.within(File.of(x.name, x).location) is None}
    if private:
        return Readers(
            alone,
            f"It holds files or corrections from outside {vault.folder}, or that have left it: "
            f"{some_names(sorted(private))}. To share one, index the vault alone into a new file.",
        )
    is_vouched_for = manifest.recipients <= {*confirmed, *key.public_keys}
    is_unchanged = have_read and not manifest.foreign_logs
    if is_vouched_for or is_unchanged or manifest.has_authentic_recipients:
        return Readers(recipients)
    return Readers(
        alone,
        f"The store could have forged the list of them in {vault.folder}. Confirm it by giving "
        "`index` each of the other recipients with --recipient.",
    )


def shared_vault(
    sources: Sequence[Source], key: AgeKey, confirmed: Collection[bytes]
) -> Contents | None:
    """The first of the inputs' vaults that has several keys. `confirmed` must be none, or those."""
    vaults = dict.fromkeys(x.path.contents for x in sources if isinstance(x.path, VaultPath))
    for vault in vaults:
        if vault.manifest and len(recipients := vault.manifest.recipients) > 1:
            if confirmed and set(confirmed) - set(key.public_keys) != recipients - set(
                key.public_keys
            ):
                raise VeilcapError(
                    f"{vault.folder}: was made for other recipients ({len(recipients):,} in all). "
                    "Give each of them but your own with --recipient, and no other."
                )
            return vault
    if confirmed:
        raise VeilcapError(
            "--recipient: confirms the keys of a shared vault, and the inputs are in none."
        )
    return None


def share(
    path: Path,
    key: AgeKey,
    vault: Contents | None,
    confirmed: Collection[bytes],
    arriving: Sequence[Source],
) -> Readers | None:
    """Give the index a fresh key if its readers change. None if there is nothing to decide."""
    is_there = path.exists() and path.stat().st_size > 0
    if not (is_there and (vault or keys_file(path).exists())):
        return None
    with closing(Database(path, key)) as database:
        if not database.is_encrypted:
            return None
        if database.is_borrowed:
            raise VeilcapError(
                f"{path}: was made with another key of its vault. Yours can search and correct "
                "it, but only that key can add to it. Choose a new file for an index of your own."
            )
        readers = choose_readers(Catalogue(database, key), key, vault, confirmed, arriving)
    public_keys = readers.public_keys
    if _audience(path, key) != (audience(public_keys) if len(public_keys) > 1 else None):
        give_fresh_key(path, key, key, public_keys)
    return readers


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
