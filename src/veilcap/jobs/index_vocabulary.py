"""Which vocabulary `index` and `publish` use."""

from dataclasses import replace

from veilcap.base.files import StrPath
from veilcap.index.database import Database
from veilcap.index.keywords import remembered_terms
from veilcap.index.library import require_same_space
from veilcap.models.keywords.vocabulary import Vocabulary, open_vocabulary


def vocabulary_for(
    database: Database,
    name: StrPath | None,
    encoder_data: StrPath | None,
    runtime: tuple[str, str, str] = ("auto", "auto", "auto"),
) -> Vocabulary:
    """The one that is named, or else the one that the index was last given."""
    vocabulary = open_vocabulary(name, encoder_data, runtime)
    require_same_space(database, vocabulary.embedder)
    if name is None:
        return replace(vocabulary, own_terms=remembered_terms(database))
    _ = vocabulary.chooser  # so that one which cannot be used is refused before anything changes
    return vocabulary
