"""All the metrics at once, from raw text."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from itertools import islice

from veilcap import __version__
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.metrics import bleu, cider, rouge
from veilcap.metrics.checks import check_candidates, check_references, name_some
from veilcap.metrics.meteor import NAME as METEOR
from veilcap.metrics.meteor import load as load_meteor
from veilcap.metrics.ngrams import ReferenceNgrams
from veilcap.metrics.scores import Scores
from veilcap.text.tokenizer import tokenize, tokenize_all

logger = logging.getLogger(__name__)


class References:
    """Each image's reference captions, prepared once to score any number of systems."""

    def __init__(self, references: Mapping[str, Sequence[str]]) -> None:
        check_references(references)
        texts = map(" ".join, tokenize_all([x for group in references.values() for x in group]))
        self._texts = {image: list(islice(texts, len(x))) for image, x in references.items()}
        self._ngrams = ReferenceNgrams(list(self._texts.values()))
        self._cider = cider.Cider(self._ngrams)
        content = sorted((str(image), texts) for image, texts in self._texts.items())
        self._digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def score(
        self,
        candidates: Mapping[str, str],
        *,
        meteor: bool = True,
        meteor_data: StrPath | None = None,
    ) -> Scores:
        """Score one caption for every image. `meteor_data` is a folder with METEOR's data."""
        check_candidates(candidates, self._texts)
        if missing := [image for image in self._texts if image not in candidates]:
            raise VeilcapError(f"these images have no candidate caption: {name_some(missing)}")
        texts = [" ".join(x) for x in tokenize_all([candidates[image] for image in self._texts])]
        references = list(self._texts.values())
        ngrams = self._ngrams.count(texts)

        statistics = [bleu.statistics(ngrams, self._ngrams)]
        unavailable: dict[str, str] = {}
        if meteor:
            try:
                statistics.append(load_meteor(meteor_data).statistics(texts, references))
            except VeilcapError as error:
                logger.warning("warning: METEOR is left out: %s", error)
                unavailable[METEOR] = str(error)
        statistics += [rouge.statistics(texts, references), self._cider.statistics(ngrams)]
        return Scores(
            captions=dict(zip(self._texts, texts, strict=True)),
            statistics=statistics,
            signature=self._signature(meteor=meteor and not unavailable),
            references_digest=self._digest,
            unavailable=unavailable,
        )

    def _signature(self, *, meteor: bool) -> str:
        fewest, most = self._ngrams.per_image.min(), self._ngrams.per_image.max()
        fields = {
            "veilcap": __version__,
            "as": "pycocoevalcap-1.2",
            "tok": "ptb",
            "meteor": "1.5" if meteor else "no",
            "images": len(self._texts),
            "nrefs": most if fewest == most else f"{fewest}-{most}",
            "refs": self._digest[:8],
        }
        return "|".join(f"{name}:{value}" for name, value in fields.items())


def score_captions(
    candidates: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    *,
    meteor: bool = True,
    meteor_data: StrPath | None = None,
) -> Scores:
    """Score the images that have a candidate. Both mappings go from image id to raw text."""
    check_candidates(candidates, references)
    if len(candidates) < len(references):
        logger.warning(
            "note: scoring the %s of %s images that have a candidate; CIDEr depends on the set",
            f"{len(candidates):,}",
            f"{len(references):,}",
        )
    scored = References({image: x for image, x in references.items() if image in candidates})
    return scored.score(candidates, meteor=meteor, meteor_data=meteor_data)


def best_constant(references: References, sentences: Sequence[str], metric: str = "CIDEr") -> str:
    """The sentence that scores best when every image is given it: a floor for any captioner."""
    if not sentences:
        raise VeilcapError("there are no sentences to choose the best one from")
    ngrams = references._ngrams.count([" ".join(tokenize(sentence)) for sentence in sentences])
    if metric == cider.NAME:
        scores = references._cider.constant_scores(ngrams)
    elif metric in bleu.NAMES:
        scores = bleu.constant_scores(ngrams, references._ngrams, metric)
    else:
        choices = ", ".join([cider.NAME, *bleu.NAMES])
        raise VeilcapError(f"the best sentence is chosen by one of {choices}, not by {metric!r}")
    return sentences[int(scores.argmax())]
