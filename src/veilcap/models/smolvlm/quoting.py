"""Adding a picture's own words to its caption.

The generator never writes them. They are copied from the text that was read, so none is invented.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from veilcap.media.ocr import Line, PageText
from veilcap.models.contract import Floats
from veilcap.models.smolvlm.prominence import is_at_edge, letter_size, sign_lines, title_lines
from veilcap.models.smolvlm.quotable import Quotable, any_word
from veilcap.models.smolvlm.spec import Kind, Quoting, Spec

_MOST_WORDS, _MOST_TITLE_WORDS = 12, 18  # of a sign or a heading, and of a chart's title
_MOST_CHARACTERS = 120
_MOST_LINES = 300  # that are looked at. A title comes early in the order of reading
_SELLER_LINES = 5  # at a receipt's top
_TILED = 3  # times that a watermark is repeated
_PLAIN = "A document"
_YEARS = re.compile(r"(?<![\d-])(?:19|20)\d\d-(?:19|20)\d\d(?! ?-?\d)")
_LETTERS = re.compile(r"[^\W\d_]{2}")
_TRAILING_CODE = re.compile(r"\s*(?:\(?\w*\d{4}|\d+/\d|\((?:co|reg)\b).*", re.IGNORECASE)
_SCRAPS = re.compile(r"^[^\w$£€¿¡(]+|[^\w!?%)]+$")  # arrows and icons that OCR takes for letters


class Quoter:
    def __init__(
        self,
        spec: Spec,
        quoting: Quoting,
        pieces: Sequence[str],
        embed: Callable[[list[str]], Floats],
    ) -> None:
        self._words = Quotable(quoting, spec.rules, pieces)
        self._bearer = any_word(quoting.bearers)
        self._claim = any_word(quoting.claims)
        self._not_seller = any_word(quoting.not_sellers)
        self._legal_form = any_word(quoting.legal_forms)
        self._menu = any_word(quoting.menus)
        self._not_last = spec.rules.not_last
        self._personal, self._public = quoting.personal_looks, quoting.public_looks
        others = [look for kind in spec.kinds for look in kind.looks]
        self._looks = [*self._personal, *self._public, *others]
        self._embedded_looks = embed(self._looks)

    def quote(
        self, caption: str, kind: Kind, embedding: Floats, read: Callable[[], PageText]
    ) -> str:
        look = self._looks[int((self._embedded_looks @ embedding).argmax())]
        is_public = look in self._public
        # Words on a photo whose caption names nothing to bear them were laid over it.
        has_bearer = (kind.has_print or is_public) and self._bearer.search(caption)
        if not (kind.quotes or has_bearer or look in self._personal):
            return caption
        lines = [line for line in read().lines[:_MOST_LINES] if line.width and line.height]
        is_personal = look in self._personal or any(
            self._words.personal_cue.search(line.text) for line in lines
        )
        lines = [line for line in lines if _LETTERS.search(line.text) or line.text.isdigit()]

        if is_personal or kind.quotes in ("heading", "screen title"):
            gives_name = any(self._words.repeats_name(caption, x.text, is_personal) for x in lines)
            if gives_name or self._words.sensitive.search(caption):
                caption = kind.plain or _PLAIN
        if kind.quotes == "seller":
            seller = self._seller(lines)
            return f"{kind.plain} from {seller}" if seller else caption
        if kind.quotes is None and not is_personal:
            return self._with_sign(caption, self._sign(lines, is_public))
        if kind.quotes == "chart title" and not is_personal:
            name = kind.plain or " ".join(kind.opening.split()[:2])
            title = self._chart_title(lines)
            return f'{name} titled "{title}"' if title else caption
        heading = self._heading(lines, kind, is_personal)
        if kind.quotes is None:
            is_paper = caption == _PLAIN or self._bearer.search(caption)
            return self._with_sign(caption, heading) if is_paper else caption
        link = "titled" if kind.quotes == "screen title" else "headed"
        return f'{caption}, {link} "{heading}"' if _adds_to(caption, heading) else caption

    def _sign(self, lines: Sequence[Line], is_public: bool) -> str:
        counts = Counter(line.text.lower() for line in lines)
        own = [
            line
            for line in lines
            if not (self._words.mark.search(line.text) or is_at_edge(line))
            and counts[line.text.lower()] < _TILED
        ]
        block = sign_lines(own)
        if self._words.sensitive.search(" ".join(line.text for line in block)):
            return ""
        # On a shop front or a street's sign, a name is that of the shop or the street.
        if not is_public and any(self._words.may_be_name(line.text) for line in block):
            return ""
        block = [x for x in block if self._words.is_legible(x) and not self._words.is_partial(x)]
        while sum(len(line.text.split()) for line in block) > _MOST_WORDS:
            block.remove(min(reversed(block), key=lambda line: round(letter_size(line), 2)))
        return self._as_quotation(block, _MOST_WORDS)

    def _chart_title(self, lines: Sequence[Line]) -> str:
        # A line such as "% who agree" begins a subtitle.
        block = [line for line in title_lines(_worded(lines)) if not line.text.startswith("%")]
        title = self._as_quotation(block, _MOST_TITLE_WORDS, may_be_cut=False)
        return "" if self._words.may_be_name(title) else title

    def _heading(self, lines: Sequence[Line], kind: Kind, is_personal: bool) -> str:
        is_screen = kind.quotes == "screen title"
        lines = [line for line in _worded(lines) if not _is_only(self._menu, line.text)]
        if is_personal and not is_screen:  # whose largest line is often a name
            sizes = sorted(map(letter_size, lines))
            lines = [
                line
                for line in lines
                if self._words.paper.search(line.text)
                or letter_size(line) <= sizes[len(sizes) // 2]
            ]
        heading = self._as_quotation(title_lines(lines, has_title_bar=is_screen), _MOST_WORDS)
        if is_personal and not self._words.heading.search(heading):
            return ""
        return heading if self._words.is_nameless(heading) else ""

    def _seller(self, lines: Sequence[Line]) -> str:
        """The first line that names a business, or else the largest that is nobody's name."""
        top = sorted(_worded(lines), key=lambda line: line.top)[:_SELLER_LINES]
        named = []
        for line in top:
            text = re.sub(r"^welcome to ", "", _TRAILING_CODE.sub("", line.text), flags=re.I)
            has_house_number = re.match(r"\W*\d+\W*\s", text) and not self._words.place.search(text)
            is_address = has_house_number or text.count(",") > 1
            is_other = self._not_seller.search(text) or _is_only(self._legal_form, text)
            if len(text) > 2 and not is_address and not is_other:
                named.append(line._replace(text=text))
        businesses = [line for line in named if self._words.place.search(line.text)]
        chosen = businesses[:1] or [x for x in named[:1] if not self._words.may_be_name(x.text)]
        seller = self._as_quotation(chosen, _MOST_WORDS)
        return _without_capitals(seller) if seller.isupper() and " " in seller else seller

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
        return text if is_brief and is_legible and _LETTERS.search(text) else ""

    def _with_sign(self, caption: str, quotation: str) -> str:
        """The quotation takes the place of whatever the caption guesses about the text."""
        if not _adds_to(caption, quotation):
            return caption
        words = (self._claim.split(caption, maxsplit=1)[0] or caption).split()
        while len(words) > 2 and words[-1].rstrip(",") in self._not_last:
            words.pop()
        caption = " ".join(words).rstrip(",")
        if self._bearer.fullmatch(words[-1]):
            return f'{caption} that reads "{quotation}"'
        link = "and" if "with" in words else "with"
        return f'{caption}, {link} the {"words" if " " in quotation else "word"} "{quotation}"'


def _without_capitals(name: str) -> str:
    """Tills print in capitals. Initials keep theirs."""
    return re.sub(r"[^\W\d_]{3,}(?:'S)?", lambda word: word[0].capitalize(), name)


def _adds_to(caption: str, quotation: str) -> bool:
    """As "STOP" does not to "A stop sign"."""
    return bool(quotation) and f" {quotation.lower()} " not in f" {caption.lower()} "


def _is_only(words: re.Pattern[str], text: str) -> bool:
    return not _LETTERS.search(words.sub("", text))


def _worded(lines: Sequence[Line]) -> list[Line]:
    """Without bare numbers, and the scraps of a phone's status bar."""
    return [line for line in lines if len(_LETTERS.findall(line.text)) >= 2]
