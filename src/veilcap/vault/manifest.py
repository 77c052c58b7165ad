"""A vault's logs taken together: which of them count, whose they are, and which are missing."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import islice

from veilcap.base.errors import FatalError, FormatError, VeilcapError, WrongKeyError
from veilcap.base.threads import prefetch
from veilcap.ciphers.age import AgeKey
from veilcap.storage.placeholders import offloaded_name
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS, Place, Url
from veilcap.vault.entries import NOBODY, Entry
from veilcap.vault.layout import LOGS, MARKER, OBJECTS, PENDING, Marker, stored_files
from veilcap.vault.logs import Log, holder_id, holder_secrets, read_log
from veilcap.vault.memory import Memory
from veilcap.vault.naming import Files, name_files

_LISTINGS = 3  # another machine may merge the logs while they are read
_OBJECTS_TRIED = 3
_REPAIR = "`veilcap vault repair` gives its files their names back"


class Manifest:
    """As it was when it was read."""

    def __init__(self, folder: Place, key: AgeKey) -> None:
        self.folder, self._key = folder, key
        self.memory = Memory(folder)  # first, so that it knows no log newer than the listing
        self.marker = Marker.read(folder)
        self.faults: dict[str, str] = {}  # the cause, by the name of the stored file
        self.pending: list[str] = []
        found = self._read_logs()
        self._secrets = self._trusted_secrets(found)
        self._holders = set(map(holder_id, self._secrets))

        merged = {digest for log in found for digest in log.head.merged}
        surely = {digest for log in found if self.trusts(log) for digest in log.head.merged}
        # Only a holder can quote a holder's log. A log without a MAC is known to its writer too.
        self.replaced = [x for x in found if x.digest in (merged if x.head.secret else surely)]
        gone = {log.digest for log in self.replaced}
        self.logs = sorted((log for log in found if log.digest not in gone), key=self._rank)
        self.merged = surely | gone
        self.given_up = merged | {digest for log in found for digest in log.head.given_up}
        trusted = filter(self.trusts, found)
        self.erased = {x: tag for log in trusted for x, tag in log.head.erased.items()}
        self.missing = self._missing_logs(found)
        self._note_faults()

    def trusts(self, log: Log) -> bool:
        return log.head.secret in self._secrets

    def is_authenticated(self, entry: Entry) -> bool:
        return entry.holder in self._holders

    @property
    def id(self) -> str | None:
        if self.logs:
            return self.logs[0].head.vault
        return self.marker.id if self.marker else None

    @property
    def recipients(self) -> set[bytes]:
        """Unless `has_authentic_recipients`, the store may have written these."""
        logs = [log for log in self.logs if self.trusts(log)] or self.logs
        return {bytes.fromhex(recipient) for log in logs for recipient in log.head.recipients}

    @property
    def has_authentic_recipients(self) -> bool:
        is_confirmed = any(log.head.confirmed and self.trusts(log) for log in self.logs)
        return is_confirmed and not self.foreign_logs

    @cached_property
    def foreign_logs(self) -> list[Log]:
        """Those for other recipients than the best log's."""
        expected = set(self.logs[0].head.recipients) if self.logs else set()
        return [log for log in self.logs if set(log.head.recipients) != expected]

    def files(self) -> Files:
        authenticated: dict[str, list[Entry]] = defaultdict(list)
        others: dict[str, list[Entry]] = defaultdict(list)
        erased = set(self.erased.values())
        for log in self.logs:
            entries, run = log.entries, log.head.run
            if erased:
                entries = [entry for entry in entries if entry.tag not in erased]
            if self.trusts(log):
                authenticated[run] += [x for x in entries if x.holder in self._holders]
                others[run] += [x for x in entries if x.holder not in self._holders]
            else:  # its word that another holder vouches for an entry is worth nothing
                own = log.holder
                others[run] += [
                    x if x.holder == own else x._replace(holder=NOBODY) for x in entries
                ]
        return name_files([*authenticated.values(), *others.values()])

    def conflicts(self, files: Files) -> list[str]:
        """What changes that ran at once, or a killed one, have left for the next rewrite."""
        found = set()
        if erased := set(self.erased.values()):
            kept = (x for log in self.logs for x in log.entries if x.tag in erased)
            found = {f"{x.path}: was removed or replaced, but a log kept its name" for x in kept}
        # Only a rewrite gives the names that its writer saw. Any other log has those first given.
        rewrites = [log for log in self.logs if log.head.merged and log.head.secret]
        if len(rewrites) > 1:
            paths: dict[str, set[str]] = defaultdict(set)
            for entry in (x for log in rewrites for x in log.entries):
                paths[entry.tag].add(entry.path)
            for entry in (x for copies in files.values() for x in copies):
                if len(paths[entry.tag]) > 1:
                    others = ", ".join(sorted(paths[entry.tag] - {entry.path}))
                    found.add(f"{entry.path}: a change at the same time named it {others}")
        return sorted(found)

    def _read_logs(self) -> list[Log]:
        stored = stored_files(self.folder, LOGS)
        for _ in range(_LISTINGS):
            logs, errors = self._read_each(stored)
            listed = stored
            if not errors or (stored := stored_files(self.folder, LOGS)).keys() == listed.keys():
                break
        is_locked = any(isinstance(error, WrongKeyError) for error in errors.values())
        if is_locked and not (logs or self._opens_an_object()):
            raise WrongKeyError(
                f"{self.folder}: wrong key: the vault was not encrypted for this key"
            )
        for name, error in errors.items():
            cause = str(error).removeprefix(f"{name}: ").removesuffix(".")
            self.faults[name] = f"this log is damaged ({cause}). {_REPAIR}. Then move it away"
        for name in listed:
            if offloaded_name(name.rpartition("/")[2]):
                self.faults[name] = "this log has been offloaded to a cloud. Download it"
        self.pending = [name for name in listed if name.endswith(PENDING)]
        return logs

    def _opens_an_object(self) -> bool:
        """Damage to a header looks like a wrong key."""
        for name, place in islice(stored_files(self.folder, OBJECTS).items(), _OBJECTS_TRIED):
            with suppress(WrongKeyError, FormatError):
                return bool(self._key.open(Source(name, place)))
        return False

    def _read_each(self, stored: dict[str, Place]) -> tuple[list[Log], dict[str, VeilcapError]]:
        def read(name: str) -> Log:
            return read_log(Source(name, stored[name]).fetched(), self._key)

        logs, errors = [], {}
        names = [name for name in stored if name.endswith((".age", "/"))]  # or an unlisted folder
        for name, log in prefetch(read, names, CONNECTIONS * isinstance(self.folder, Url)):
            try:
                logs.append(log())
            except FatalError:
                raise
            except VeilcapError as error:
                errors[name] = error
        return logs, errors

    def _trusted_secrets(self, logs: list[Log]) -> set[str]:
        """This key's own, and that of each holder who has shown that they know a trusted one."""
        trusted: set[str] = set()
        for recipients in {tuple(log.head.recipients) for log in logs}:
            trusted.update(holder_secrets(self._key, list(map(bytes.fromhex, recipients))))
        newest = set(trusted)
        while newest:
            proven = (log for log in logs if any(map(log.has_mac_under, newest)))
            newest = {log.head.secret for log in proven if log.head.secret} - trusted
            trusted |= newest
        return trusted

    @cached_property
    def _first_seen(self) -> dict[str, int]:
        return {digest: place for place, digest in enumerate(self.memory.logs)}

    def _rank(self, log: Log) -> tuple[object, ...]:
        """Which log keeps a name that two claim. A forger chooses its own sequence and time."""
        head, is_trusted = log.head, self.trusts(log)
        is_foreign = self.marker is not None and head.vault != self.marker.id
        seen = 0 if is_trusted else self._first_seen.get(log.digest, len(self._first_seen))
        return not is_trusted, is_foreign, seen, head.sequence, head.time, log.digest

    def _missing_logs(self, found: list[Log]) -> dict[str, str]:
        expected = dict(self.memory.logs)
        for log in self.logs:
            expected |= log.head.parents
        accounted = self.given_up | {log.digest for log in found}
        return {digest: name for digest, name in expected.items() if digest not in accounted}

    def _note_faults(self) -> None:
        for digest, name in self.missing.items():
            cause = "this log is missing"
            if digest in self.memory.logs:
                cause += ", though this machine has seen it: it was lost, or the vault rolled back"
            shown = f"{LOGS}/{name.rpartition('/')[2]}"
            self.faults.setdefault(shown, f"{cause}. If it cannot be restored, {_REPAIR}")
        for log in self.logs:
            if log.head.vault != self.id:
                self.faults[log.name] = "this log belongs to another vault. Move it away"
        for log in self.foreign_logs:
            self.faults[log.name] = "this log has other recipients than the vault. Move it away"
        if not (self.logs or self.faults):
            self.faults[LOGS] = f"the manifest is missing. {_REPAIR}"
        elif self.logs and not (self.marker and self.marker == self._expected_marker()):
            self.faults[MARKER] = "is missing or damaged. `veilcap vault repair` writes it again"

    def _expected_marker(self) -> Marker:
        head = self.logs[0].head
        return Marker.new(head.vault, map(bytes.fromhex, head.recipients))
