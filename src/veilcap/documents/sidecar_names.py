"""What a photo's sidecar is called, and which other sidecars programs may read for it."""

from typing import NamedTuple

from veilcap.ciphers import CIPHERS, plain_name
from veilcap.media.formats import raw
from veilcap.storage.places import Neighbours
from veilcap.storage.url import Place


class OtherSidecar(NamedTuple):
    place: Place
    is_shared: bool  # b.xmp, where it may tell how to develop b.cr2 and not b.jpg
    is_named_for_ciphertext: bool  # b.jpg.age.xmp

    @property
    def is_sealed(self) -> bool:
        return plain_name(self.place.name) != self.place.name


def decrypted_name(name: str) -> str:
    """What `decrypt` calls a ciphertext. Any other name stays as it is."""
    for cipher in CIPHERS:
        if name.lower().endswith(cipher.suffix):
            return plain_name(name) if cipher.seals_files else f"{plain_name(name)}.png"
    return name


def xmp_stems(name: str) -> list[str]:
    """What the XMP sidecars of the file `name` are called before ".xmp", best first."""
    plain = plain_name(name)
    return [decrypted_name(name), name, plain, stem(plain)]


def short_form(sidecar: Place) -> Place:
    """b.xmp, as Adobe's programs name the sidecar of b.jpg."""
    return sidecar.with_name(f"{stem(sidecar.name.removesuffix('.xmp'))}.xmp")


class SidecarFinder:
    """It looks beside a photo and beside its `target`, for names in any case."""

    def __init__(self) -> None:
        self._neighbours = Neighbours()

    def usable(self, photo: Place, target: Place, may_be_short: bool) -> list[Place]:
        """The sidecars that can take the place of `target`, best first."""
        names = [target.name]
        keeps_name = decrypted_name(photo.name) == plain_name(photo.name)
        if may_be_short and keeps_name and self._is_alone(photo, target):
            names.append(short_form(target).name)
        files = self._namesakes(photo, target)
        return [x for name in names for x in files if x.name.casefold() == name.casefold()]

    def others(self, photo: Place, target: Place) -> list[OtherSidecar]:
        """All its sidecars but `target`, sealed or not, in the order in which they count."""
        name = photo.name.casefold()
        plain = plain_name(name)
        # A short name is the RAW file's, if there is one.
        owns_short = plain.endswith(tuple(raw.SUFFIXES)) or self._is_alone(photo, target)
        found: dict[Place, OtherSidecar] = {}
        for beside in (target, photo):
            files = self._namesakes(photo, beside)
            for base in xmp_stems(name):
                is_shared = base == stem(plain) and not owns_short
                for file in files:
                    if file != target and plain_name(file.name.casefold()) == f"{base}.xmp":
                        found.setdefault(file, OtherSidecar(file, is_shared, base == name != plain))
        return list(found.values())

    def _namesakes(self, photo: Place, beside: Place) -> list[Place]:
        return self._neighbours.named(beside, stem(plain_name(photo.name)))

    def _is_alone(self, photo: Place, target: Place) -> bool:
        """b.xmp is not b.jpg's alone if there is a b.png, a b.cr2 or a b.mov."""
        files = [*self._namesakes(photo, photo), *self._namesakes(photo, target)]
        own = plain_name(photo.name.casefold())
        names = {plain_name(file.name.casefold()) for file in files} - {own}
        return not any(stem(x) == stem(own) and not x.endswith(".xmp") for x in names)


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name
