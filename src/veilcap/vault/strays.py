"""Objects that are in no log: a killed job's, a lost log's, or those that a store has put there."""

import logging
from collections.abc import Iterator, Sequence

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.progress import progress
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.sealed import audience
from veilcap.storage.sources import Source
from veilcap.vault.contents import Contents
from veilcap.vault.entries import Entry
from veilcap.vault.layout import OBJECTS, object_id_of, stored_files
from veilcap.vault.objects import entry_from_label

log = logging.getLogger(__name__)


def read_strays(contents: Contents, public_keys: Sequence[bytes]) -> Iterator[Entry]:
    """Those that are whole, under the names on their labels. The others get a warning."""
    manifest, key = contents.manifest, contents.key
    assert manifest is not None
    assert key is not None
    listed = {entry.object for copies in contents.files.values() for entry in copies}
    known = listed | manifest.erased.keys() | {None}
    stored = stored_files(contents.folder, OBJECTS)
    names = [name for name in stored if object_id_of(name) not in known]
    if not names:
        return
    with progress("Reading stray objects", len(names), "file") as bar:
        for name in names:
            try:
                source = Source(name, stored[name]).fetched()
                if not is_sealed_for(source, key, public_keys):  # its name is not for the logs
                    raise VeilcapError(f"{name}: has other recipients than the manifest")
                yield entry_from_label(source, object_id_of(name) or "", key)
            except FatalError:
                raise
            except VeilcapError as error:
                log.warning(f"warning: {error}")
            bar.update()


def is_sealed_for(stored: Source, key: AgeKey, public_keys: Sequence[bytes]) -> bool:
    """Whether an object was sealed for exactly these recipients."""
    sealed = key.open(stored)
    is_named = sealed.note is not None and sealed.note.audience == audience(public_keys)
    return is_named and sealed.recipients == len(public_keys)
