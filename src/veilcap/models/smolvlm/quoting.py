"""Adding a picture's own words to its caption.

The generator never writes them. They are copied from the text that was read, so none is invented.
"""

import re
from collections.abc import Callable, Sequence

from veilcap.media.decoding import Pixels
from veilcap.media.ocr import Line, PageText
from veilcap.models.contract import Floats
from veilcap.models.smolvlm.contrast import solid_lines
from veilcap.models.smolvlm.prominence import is_at_edge, letter_size, sign_lines, title_lines
from veilcap.models.smolvlm.quotable import LETTERS, Quotable, any_word, is_only
from veilcap.models.smolvlm.sellers import Sellers, without_capitals
from veilcap.models.smolvlm.spec import Kind, Quoting, Spec

_MOST_WORDS, _MOST_TITLE_WORDS = 12, 18  # of a sign or a heading, and of a chart's title
_MOST_CHARACTERS = 120
_MOST_LINES = 300  # that are looked at. A title comes early in the order of reading
_LARGER = 1.2  # times the size of a line's letters, for another's to be of a different size
_SLIDE = re.compile(r"An? (?:\w+ )?slide (?:from|of|about|with|show)")
_PLAIN = "A document"
_YEARS = re.compile(r"(?<![\d-])(?:19|20)\d\d-(?:19|20)\d\d(?! ?-?\d)")
_SCRAPS = re.compile(r"^[^\w$£€¿¡(]+|[^\w!?%)]+$")  # arrows and icons that OCR takes for letters


class Quoter:
    def __init__(
        self,
        spec: Spec,
        quoting: Quoting,
        pieces: Sequence[str],
        embed: Callable[[list[str]], Floats],
        name_odds: Callable[[list[str]], Floats],
    ) -> None:
        self._words = Quotable(quoting, spec.rules, pieces, name_odds)
        self._sellers = Sellers(quoting, self._words)
        self._bearer = any_word(quoting.bearers)
        self._claim = any_word(quoting.claims)
        self._credit = any_word(quoting.credits)
        self._menu = any_word(quoting.menus)
        self._not_last = spec.rules.not_last
        self._medical, self._public = quoting.medical_looks, quoting.public_looks
        self._personal = (*quoting.personal_looks, *self._medical)
        others = [look for kind in spec.kinds for look in kind.looks]
        self._looks = [*self._personal, *self._public, *others]
        self._embedded_looks = embed(self._looks)

    def quote(
        self,
        caption: str,
        kind: Kind,
        pixels: Pixels,
        embedding: Floats,
        read: Callable[[], PageText],
    ) -> str:
        look = self._looks[int((self._embedded_looks @ embedding).argmax())]
        is_public = look in self._public
        if not (kind.has_print or kind.quotes or is_public or look in self._personal):
            return caption
        lines = [line for line in read().lines[:_MOST_LINES] if line.width and line.height]
        is_medical = look in self._medical or _any_has(lines, self._words.medical_cue)
        is_personal = (
            is_medical or look in self._personal or _any_has(lines, self._words.personal_cue)
        )
        lines = [line for line in lines if LETTERS.search(line.text) or line.text.isdigit()]

        if is_personal or kind.quotes in ("heading", "screen title"):
            tells_health = is_medical and self._may_tell_health(caption, kind, look, lines)
            tells_name = any(self._words.repeats_name(caption, x.text, is_personal) for x in lines)
            if tells_health or tells_name or self._words.sensitive.search(caption):
                caption = kind.plain or _PLAIN
        if kind.quotes == "seller":
            seller = self._as_quotation(self._sellers.lines(_worded(lines)), _MOST_WORDS)
            return f"{kind.plain} from {without_capitals(seller)}" if seller else caption
        if kind.quotes == "chart title" and not is_personal:
            name = kind.plain or " ".join(kind.opening.split()[:2])
            title = self._chart_title(lines)
            return f'{name} titled "{title}"' if title else caption
        is_slide = kind.quotes is None and _SLIDE.match(caption)
        if not (kind.quotes or is_personal or is_slide):
            has_bearer = bool(self._bearer.search(caption))
            own = solid_lines(self._unmarked(lines), pixels, needs_crisp=not has_bearer)
            return self._with_sign(caption, self._sign(own, is_public))

        heading = self._heading(lines, kind, is_personal)
        if is_medical and not is_only(self._words.heading, heading):
            return caption  # no list holds every illness
        if not (kind.quotes or is_slide):
            is_paper = caption == _PLAIN or self._bearer.search(caption)
            return self._with_sign(caption, heading) if is_paper else caption
        link = "titled" if kind.quotes == "screen title" else "headed"
        return f'{caption}, {link} "{heading}"' if _adds_to(caption, heading) else caption

    def _may_tell_health(self, caption: str, kind: Kind, look: str, lines: Sequence[Line]) -> bool:
        """The generator reads a little too. A photo that only looks medical repeats nothing."""
        repeats = (self._words.repeats_content(caption, line.text) for line in lines)
        return bool(kind.plain) or (look in self._medical and any(repeats))

    def _unmarked(self, lines: Sequence[Line]) -> list[Line]:
        """Without those that their words, place or number show to be laid over the picture."""
        return [
            line
            for line in lines
            if not (self._words.mark.search(line.text) or self._credit.search(line.text))
            and not is_at_edge(line)
            and not _is_tiled(line, lines)
        ]

    def _sign(self, lines: Sequence[Line], is_public: bool) -> str:
        block = sign_lines(lines)
        if self._words.sensitive.search(" ".join(line.text for line in block)):
            return ""
        largest = max(map(letter_size, block), default=0)
        block = [x for x in block if self._words.is_legible(x) and not self._words.is_partial(x)]
        if all(_LARGER * letter_size(line) < largest for line in block):
            return ""  # the small print alone would mislead
        while sum(len(line.text.split()) for line in block) > _MOST_WORDS:
            smallest = min(map(letter_size, block))
            # Lines of one size go together, since half of a sentence may say its opposite.
            larger = [line for line in block if letter_size(line) > _LARGER * smallest]
            block = larger or block[:-1]
        if is_public:  # where a name is that of the shop or the street
            return self._as_quotation(block, _MOST_WORDS)
        block = [line for line in block if not self._words.may_be_name(line.text)]
        quotation = self._as_quotation(block, _MOST_WORDS)
        is_word_a_line = len(quotation.split()) == len(block)  # as a card may give a name
        return "" if is_word_a_line and self._words.may_be_name(quotation) else quotation

    def _chart_title(self, lines: Sequence[Line]) -> str:
        # A line such as "% who agree" begins a subtitle.
        block = [line for line in title_lines(_worded(lines)) if not line.text.startswith("%")]
        title = self._as_quotation(block, _MOST_TITLE_WORDS, may_be_cut=False)
        return "" if self._words.may_be_name(title) else title

    def _heading(self, lines: Sequence[Line], kind: Kind, is_personal: bool) -> str:
        is_screen = kind.quotes == "screen title"
        lines = [line for line in _worded(lines) if not is_only(self._menu, line.text)]
        if is_personal and not is_screen:  # whose largest line is often a name
            sizes = sorted(map(letter_size, lines))
            lines = [
                line
                for line in lines
                if self._words.paper.search(line.text)
                or letter_size(line) <= sizes[len(sizes) // 2]
            ]
        heading = self._as_quotation(title_lines(lines, has_title_bar=is_screen), _MOST_WORDS)
        if is_personal and not heading.istitle():  # a chat's first message lies where a bar would
            heading = self._as_quotation(title_lines(lines), _MOST_WORDS)
        is_allowed = self._words.is_nameless if is_personal else self._words.is_title
        return heading if is_allowed(heading) else ""

    def _as_quotation(self, lines: Sequence[Line], most_words: int, may_be_cut: bool = True) -> str:
        """The lines as one, or nothing if any part of them may not be quoted."""
        text = " ".join(" ".join(line.text for line in lines).split())
        if self._words.mark.search(_YEARS.sub("", text)) or self._words.sensitive.search(text):
            return ""
        text = _SCRAPS.sub("", re.sub('["“”]', "'", text))
        is_brief = len(text.split()) <= most_words and len(text) <= _MOST_CHARACTERS
        is_legible = text.isprintable() and all(
            self._words.is_legible(x, may_be_cut) for x in lines
        )
        return text if is_brief and is_legible and LETTERS.search(text) else ""

    def _with_sign(self, caption: str, quotation: str) -> str:
        """The quotation takes the place of whatever the caption guesses about the text."""
        if not _adds_to(caption, quotation):
            return caption
        words = (self._claim.split(caption, maxsplit=1)[0] or caption).split()
        while len(words) > 2 and words[-1].rstrip(",") in self._not_last:
            words.pop()
        caption = " ".join(words).rstrip(",")
        if self._bearer.fullmatch(words[-1]) and not self._words.place.search(words[-1]):
            return f'{caption} that reads "{quotation}"'
        link = "and" if "with" in words else "with"
        return f'{caption}, {link} the {"words" if " " in quotation else "word"} "{quotation}"'


def _adds_to(caption: str, quotation: str) -> bool:
    """As "STOP" does not to "A stop sign"."""
    return bool(quotation) and f" {quotation.lower()} " not in f" {caption.lower()} "


def _is_tiled(line: Line, lines: Sequence[Line]) -> bool:
    """A shop may give its name twice, but in two sizes."""
    sizes = [letter_size(x) for x in lines if x.text.lower() == line.text.lower()]
    return len(sizes) > 2 or (len(sizes) == 2 and max(sizes) < _LARGER * min(sizes))


def _any_has(lines: Sequence[Line], cue: re.Pattern[str]) -> bool:
    return any(cue.search(line.text) for line in lines)


def _worded(lines: Sequence[Line]) -> list[Line]:
    """Without bare numbers, and the scraps of a phone's status bar."""
    return [line for line in lines if len(LETTERS.findall(line.text)) >= 2]
