"""Everything that decides the default model's captions, but for the code."""

from typing import Literal

from veilcap.base.settings import Settings
from veilcap.models.description import SearchSettings
from veilcap.models.hub import Snapshot
from veilcap.models.siglip.spec import SIGLIP_2, SiglipSpec


class Rules(Settings):
    """What a caption may say."""

    first_words: tuple[str, ...]  # a closed list, since a capital there could hide a name
    capitals: tuple[str, ...]  # the only other words that may have one
    never: tuple[str, ...]  # regular expressions for words and phrases
    sensitive: tuple[str, ...]  # more of them, which are not even quoted
    opinions: tuple[str, ...] = ()  # more of them, which no picture can bear out
    fillers: tuple[str, ...] = ()  # regular expressions for what is cut from a finished caption
    asides: tuple[str, ...]  # regular expressions for words that begin a guess after a comma
    shortest_clause: int  # in words, that an aside may cut a caption to
    not_last: tuple[str, ...]
    subject: str  # a regular expression, whose group is a caption's first noun phrase


class Kind(Settings):
    """A kind of picture, which the reranker tells by its likeness to any of `looks`."""

    looks: tuple[str, ...]
    opening: str = ""  # how its caption starts
    ends_before: tuple[str, ...] = ()  # words that would begin a claim about what it says
    plain: str = ""  # its caption, where the generator's is in doubt and the kind is not
    has_print: bool = False  # it keeps more tokens
    # What its caption may quote. Of the rest, only what the caption names as bearing text.
    quotes: Literal["seller", "chart title", "screen title", "heading"] | None = None


class Merging(Settings):
    """For each layer of the vision tower, the cosine above which two tokens are merged."""

    everyday: tuple[float, ...]
    with_print: tuple[float, ...]


class Quoting(Settings):
    """Which of a picture's own words a caption may hold. All but the looks are regular expressions.

    Those for words match whole words, in any case.
    """

    # A picture that is most like one of these is a person's paper, or a sign in a public place.
    personal_looks: tuple[str, ...]
    medical_looks: tuple[str, ...]  # personal too
    public_looks: tuple[str, ...]
    bearers: tuple[str, ...]  # words of a caption, for things whose text is worth quoting
    claims: tuple[str, ...]  # where a caption begins to guess at that text
    marks: tuple[str, ...]  # anywhere in a line that is laid over a picture, or holds a code
    credits: tuple[str, ...]  # words that, on a photo, are likelier its maker's than a sign's
    sensitive: tuple[str, ...]  # words, besides those of `Rules.sensitive`
    personal_cues: tuple[str, ...]  # anywhere in a line of a letter, a form, a card or a chat
    medical_cues: tuple[str, ...]  # the same, of a medical paper
    names: tuple[str, ...]  # words: forms of address, and given names that are ordinary words too
    papers: tuple[str, ...]  # words that say what kind of paper one is
    headings: tuple[str, ...]  # other words of headings, which are nobody's name
    places: tuple[str, ...]  # words that make a name a business's or a place's
    not_sellers: tuple[str, ...]  # words of a receipt's other first lines
    streets: tuple[str, ...]  # words of an address
    legal_forms: tuple[str, ...]  # words that are left off the end of a seller's name
    menus: tuple[str, ...]  # words of a program's menu bar, which is no title
    short_words: tuple[str, ...]  # on a sign, others of one or two letters are pieces of words


class Spec(Settings):
    generator: Snapshot  # SmolVLM
    reranker: SiglipSpec = SIGLIP_2
    size: int
    vision_heads: int
    text_heads: int
    rope_theta: float
    text_epsilon: float
    merging: Merging | None = None

    before_picture: str
    after_picture: str
    end_of_turn: str
    search: SearchSettings
    rules: Rules
    quoting: Quoting | None = None
    kinds: tuple[Kind, ...]
    kind_margin: float  # by which a cosine must lead, for its kind to set the opening
    kind_sure: float  # the cosine from which a kind is not in doubt
    # A candidate is chosen by its rank + reranker_weight · its cosine with the picture.
    reranker_weight: float
    # A candidate further behind in rank seldom wins, and is neither finished nor embedded.
    rivals_within: float | None = None
    # It is uncertain if its cosine + its subject's - entropy_weight · max_entropy < doubt_below.
    # The subject counts apart, since a true setting would hide a wrong one.
    entropy_weight: float
    doubt_below: float
