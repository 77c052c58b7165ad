"""`veilcap.write_lens`, the Python twin of the command `lens`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from veilcap.audit.learning import learn_from_sources, require_lens
from veilcap.audit.specimens import SUFFIXES
from veilcap.base.arguments import Paths, as_list, as_path
from veilcap.base.files import StrPath
from veilcap.ciphers.drpe import Lens
from veilcap.ciphers.transforms import Transform
from veilcap.jobs.contract import Policy
from veilcap.storage.finding import gather_inputs


@dataclass(frozen=True)
class LensReport:
    """A lens, and what it was learned from."""

    lens: Lens
    ciphertexts: int  #: how many were used
    misfit: float | None  #: lower is better
    from_arrays: bool  #: the inputs were .npy or .mat arrays, and not ciphertext files
    errors: dict[str, str]  #: why an input could not be read, by its name


def write_lens(
    inputs: Paths | None,
    output: StrPath,
    *,
    plain: StrPath | None = None,
    transform: str = "fourier",
    parameters: Mapping[str, float] | None = None,
    files_from: StrPath | None = None,
    overwrite: bool = False,
) -> LensReport:
    """Learn a lens as `learn_lens` does, and save it to the file `output`.

    `transform` and `parameters` say how arrays were made. `overwrite` replaces only another lens.
    """
    file, listing = Path(output), as_path(files_from)
    arrays_transform = Transform.named(transform, parameters)
    sources = gather_inputs(as_list(inputs), listing, SUFFIXES)
    if Policy(overwrite, protected=[listing]).check_file(file, sources):
        require_lens(file)
    lens, attempt, sample = learn_from_sources(sources, plain, arrays_transform)
    lens.save(file, overwrite=overwrite)
    return LensReport(
        lens, len(attempt.used), attempt.misfit, sample.groups[0].from_arrays, sample.errors
    )
