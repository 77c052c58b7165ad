"""The default model: SmolVLM writes a few captions under rules, and SigLIP 2 reranks them."""

import hashlib
import math
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from veilcap.media.decoding import Picture, Pixels
from veilcap.media.ocr import PageText
from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import GRAPH_VERSION, cached_array, read_tokenizer
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Answer, CaptionModel, Engine, Floats
from veilcap.models.description import SearchSettings
from veilcap.models.person_names import name_log_odds
from veilcap.models.search import candidates
from veilcap.models.siglip.embedder import Embedder, LoadedEmbedder, as_batch
from veilcap.models.smolvlm.networks import Networks, OnnxNetworks
from veilcap.models.smolvlm.quoting import Quoter
from veilcap.models.smolvlm.spec import Kind, Spec
from veilcap.models.smolvlm.stepping import Draft, LanguageStepper
from veilcap.models.smolvlm.wording import Wording

_MOST_RERANKED = 4  # candidates for each photo
_SUBJECTS_KEPT = 2048  # with their embeddings, since many photos are of the same few things
# The hash of a released model's settings → the identity that indexes and saved progress know it
# by. The two differ once a setting is renamed or added, which changes no caption.
_RELEASED = {"05f96c3b5dba34ca704c90d2f06cc0dc": "e3f6418fcaefc8c36de67052d830bf7f"}


@dataclass(frozen=True)
class SmolVlmModel(CaptionModel):
    spec: Spec
    encoder_data: Path | None = None

    is_slow = True

    @classmethod
    def bundled(cls, name: str, encoder_data: Path | None = None) -> Self:
        return cls(name, None, Spec.parse(_settings(name), name), encoder_data)

    @property
    def identity(self) -> str:
        described = f"{GRAPH_VERSION} {self.spec.model_dump_json()}"
        digest = hashlib.sha256(described.encode()).hexdigest()[:32]
        return _RELEASED.get(digest, digest)

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def search(self) -> SearchSettings:
        return self.spec.search

    @property
    def memory(self) -> int:
        return 1_900_000_000

    @property
    def embedder(self) -> Embedder:
        return Embedder(self.spec.reranker, self.encoder_data)

    @property
    def can_quote(self) -> bool:
        return self.spec.quoting is not None

    def keep_in_cache(self) -> None:
        self.spec.generator.keep_in_cache(self.encoder_data)
        self.embedder.keep_in_cache()

    def load(
        self, device: str = "auto", backend: str = "auto", precision: str = "auto"
    ) -> "SmolVlmEngine":
        return SmolVlmEngine(self, Runtime.choose(device, backend, precision, int8=True))


def _settings(name: str) -> dict[str, Any]:
    """A file that `extends` another has that one's settings, but for those that it gives."""
    settings = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))
    if "extends" not in settings:
        return settings
    earlier = _settings(settings.pop("extends"))
    return earlier | settings | {"rules": earlier["rules"] | settings["rules"]}


class SmolVlmEngine(Engine):
    def __init__(self, model: SmolVlmModel, runtime: Runtime) -> None:
        from tokenizers import Tokenizer

        spec, data = model.spec, model.encoder_data
        self.runtime, self._spec = runtime, spec

        self._tokenizer = Tokenizer.from_buffer(
            read_tokenizer(spec.generator, "tokenizer.json", data)
        )
        every_token = [[token] for token in range(self._tokenizer.get_vocab_size())]
        [end] = self._encode(spec.end_of_turn)
        self._wording = Wording(self._tokenizer.decode_batch(every_token), end, spec.rules)
        self._prefix = self._encode(spec.before_picture)

        self.networks: Networks
        if runtime.backend == "torch":
            from veilcap.models.smolvlm.torch_networks import TorchNetworks

            self.networks = TorchNetworks(spec, self._prefix, runtime, data)
        else:
            self.networks = OnnxNetworks(spec, self._prefix, runtime.precision, data)

        # Its image tower is loaded only if a caller brings no embeddings.
        self.reranker = LoadedEmbedder(model.embedder, runtime, two_batches=True)
        self.reranker.prepare(images=False)
        looks = [look for kind in spec.kinds for look in kind.looks]
        self._kinds = [kind for kind in spec.kinds for _ in kind.looks]
        self._looks = self._embed_looks(looks)
        self._quoter = None
        if spec.quoting:
            self._quoter = Quoter(
                spec, spec.quoting, self._wording.pieces, self._embed_looks, self._name_odds
            )
        self._embed_subject = lru_cache(_SUBJECTS_KEPT)(lambda x: self.reranker.embed_texts([x]))

    @property
    def embedder(self) -> LoadedEmbedder:
        return self.reranker

    @property
    def batch_size(self) -> int:
        return 8 if self.runtime.device == "cpu" else 32

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        photos = [np.asarray(picture, np.uint8) for picture in pictures]
        answers = {}
        # On torch each network uses every core, so another batch's embedding waits too.
        with self.reranker.turn:
            if embeddings is None:
                embeddings = self.reranker.embed_images(photos)
            kinds, cosines = self._classify(embeddings)
            patches = self._encode_images(photos, kinds)
            # An opening at a time. Padding prompts to one length would change sums in their last
            # bit, which rounding to int8 magnifies, and so make a caption depend on its batch.
            for opening in dict.fromkeys(kind.opening for kind in kinds):
                group = [photo for photo, kind in enumerate(kinds) if kind.opening == opening]
                generated = self._generate(patches[group], opening, search)
                for photo, drafts in zip(group, generated, strict=True):
                    kind = kinds[photo]
                    answer = self._rerank(drafts, embeddings[photo], kind)
                    if answer.uncertain and kind.plain and cosines[photo] >= self._spec.kind_sure:
                        answer = Answer(kind.plain, answer.confidence)
                    answers[photo] = answer
        return [answers[photo] for photo in range(len(photos))]

    def quote(
        self, caption: str, picture: Picture, embedding: Floats, read: Callable[[], PageText]
    ) -> str:
        if self._quoter is None:
            return caption
        [kind], _ = self._classify(embedding[None])
        return self._quoter.quote(caption, kind, np.asarray(picture, np.uint8), embedding, read)

    def _name_odds(self, texts: list[str]) -> Floats:
        space = Embedder(self._spec.reranker).embedding_space
        return name_log_odds(self.reranker.embed_texts(texts), space)

    def _embed_looks(self, looks: list[str]) -> Floats:
        files, precision = self._spec.reranker.snapshot.files, self.runtime.precision
        return cached_array(
            "kinds of picture",
            [files, looks, precision, hardware.int8_weight_limit()],
            lambda: self.reranker.embed_texts(looks),
        )

    def _encode_images(self, photos: list[Pixels], kinds: list[Kind]) -> Floats:
        pixels, merging = as_batch(photos, self._spec.size), self._spec.merging
        if merging is None:
            return self.networks.encode_image(pixels)
        thresholds = [merging.with_print if x.has_print else merging.everyday for x in kinds]
        return self.networks.encode_image(pixels, np.array(thresholds, np.float32))

    def _generate(self, patches: Floats, opening: str, search: SearchSettings) -> list[list[Draft]]:
        opening = opening and f" {opening}"
        prompt = self._encode(self._spec.after_picture + opening)
        stepper = LanguageStepper(
            self.networks, self._wording, len(self._prefix), patches, prompt, opening
        )
        within = self._spec.rivals_within or math.inf
        found = candidates(stepper, len(patches), search, at_least=search.beam, within=within)
        drafts = []
        for photo, captions in enumerate(found):
            rivals = [x for x in captions[:_MOST_RERANKED] if x.rank >= captions[0].rank - within]
            drafts.append([stepper.read(photo, caption) for caption in rivals])
        return drafts

    def _classify(self, embeddings: Floats) -> tuple[list[Kind], Floats]:
        """Each picture's kind, and its cosine with it."""
        cosines = embeddings @ self._looks.T
        margins = [self._spec.kind_margin if kind.opening else 0 for kind in self._kinds]
        best = (cosines - margins).argmax(1)
        return [self._kinds[look] for look in best], cosines[range(len(best)), best]

    def _rerank(self, drafts: list[Draft], embedding: Floats, kind: Kind) -> Answer:
        """The best draft, by the generator's own rank and its cosine with the picture."""
        spec = self._spec
        texts = [self._wording.finish(draft.text, kind.ends_before) for draft in drafts]
        cosines = self.reranker.embed_texts(texts) @ embedding
        ranks = np.array([draft.rank for draft in drafts])
        best = int(np.argmax(ranks + spec.reranker_weight * cosines))
        draft, text = drafts[best], texts[best]

        [subject_cosine] = self._embed_subject(self._wording.subject(text)) @ embedding
        support = cosines[best] + subject_cosine - spec.entropy_weight * draft.max_entropy
        never_ended = math.isinf(draft.rank)
        return Answer(text, draft.confidence, never_ended or bool(support < spec.doubt_below))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
