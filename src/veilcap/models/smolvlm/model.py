"""The tuned model behind the caption-model contract."""

import hashlib
import math
import threading
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from veilcap.media.decoding import Picture
from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import GRAPH_VERSION
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Answer, CaptionModel, Engine
from veilcap.models.description import SearchSettings
from veilcap.models.search import candidates
from veilcap.models.smolvlm.matcher import Matcher, as_batch
from veilcap.models.smolvlm.networks import Floats, Networks, OnnxNetworks, cached_array
from veilcap.models.smolvlm.spec import Kind, Spec
from veilcap.models.smolvlm.stepping import Draft, LanguageStepper
from veilcap.models.smolvlm.wording import Wording

_MOST_COMPARED = 4  # candidates for each photo; the matcher reads each


@dataclass(frozen=True)
class TunedModel(CaptionModel):
    spec: Spec
    encoder_data: Path | None = None

    is_slow = True

    @classmethod
    def bundled(cls, name: str, encoder_data: Path | None = None) -> Self:
        file = Path(__file__).with_name(f"{name}.toml")
        return cls(
            name, None, Spec.parse(tomllib.loads(file.read_text("utf-8")), file), encoder_data
        )

    @property
    def identity(self) -> str:
        described = f"{GRAPH_VERSION} {self.spec.model_dump_json()}"
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def search(self) -> SearchSettings:
        return self.spec.search

    @property
    def memory(self) -> int:
        return 1_500_000_000

    def keep_in_cache(self) -> None:
        for snapshot in (self.spec.writer, self.spec.matcher):
            snapshot.keep_in_cache(self.encoder_data)

    def load(
        self, device: str = "auto", backend: str = "auto", precision: str = "auto"
    ) -> "TunedEngine":
        return TunedEngine(self, Runtime.choose(device, backend, precision, int8=True))


class TunedEngine(Engine):
    def __init__(self, model: TunedModel, runtime: Runtime) -> None:
        from tokenizers import Tokenizer

        self.runtime, self._turn = runtime, threading.Lock()
        self._spec = spec = model.spec
        data = model.encoder_data
        self._tokenizer = tokenizer = Tokenizer.from_file(
            str(spec.writer.file("tokenizer.json", data))
        )
        pieces = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
        [end] = self._encode(spec.end_of_turn)
        self._wording = Wording(pieces, end, spec.rules)
        self._prefix = self._encode(spec.before_picture)
        self.networks: Networks
        if runtime.backend == "torch":
            from veilcap.models.smolvlm.torch_networks import TorchNetworks

            self.networks = TorchNetworks(spec, self._prefix, runtime, data)
        else:
            self.networks = OnnxNetworks(spec, self._prefix, runtime.precision, data)
        self.matcher = Matcher(spec, self.networks, data)
        looks = [look for kind in spec.kinds for look in kind.looks]
        self._kinds = [kind for kind in spec.kinds for _ in kind.looks]
        identity = [spec.matcher.files, looks, runtime.precision, hardware.int8_weight_limit()]
        self._looks = cached_array("kinds of picture", identity, lambda: self.matcher.texts(looks))

    @property
    def batch_size(self) -> int:
        return 8 if self.runtime.device == "cpu" else 32

    def describe(
        self, pictures: Iterable[Picture], search: SearchSettings, prompt: str | None
    ) -> list[Answer]:
        photos, spec = [np.asarray(picture, np.uint8) for picture in pictures], self._spec
        with self._turn:
            embeddings = self.matcher.pictures(photos)
            kinds, likenesses = self._sort(embeddings)
            patches, answers = self.networks.see(as_batch(photos, spec.size)), {}
            # A kind at a time. Padding prompts to one length would change sums in their last bit,
            # which rounding to int8 magnifies, and so make a caption depend on its batch.
            for kind in dict.fromkeys(kinds):
                own = [photo for photo, other in enumerate(kinds) if other == kind]
                for photo, drafts in zip(own, self._write(patches[own], kind, search), strict=True):
                    answer = self._choose(drafts, embeddings[photo], kind)
                    if answer.uncertain and kind.plain and likenesses[photo] >= spec.kind_sure:
                        answer = Answer(kind.plain, answer.confidence)
                    answers[photo] = answer
        return [answers[photo] for photo in range(len(photos))]

    def _write(self, patches: Floats, kind: Kind, search: SearchSettings) -> list[list[Draft]]:
        opening = kind.opening and f" {kind.opening}"
        prompt = self._encode(self._spec.after_picture + opening)
        stepper = LanguageStepper(
            self.networks, self._wording, len(self._prefix), patches, prompt, opening
        )
        found = candidates(stepper, len(patches), search, at_least=search.beam)
        return [
            [stepper.read(photo, caption) for caption in captions[:_MOST_COMPARED]]
            for photo, captions in enumerate(found)
        ]

    def _sort(self, pictures: Floats) -> tuple[list[Kind], Floats]:
        """Each picture's kind, and its cosine with it."""
        cosines = pictures @ self._looks.T
        margins = [self._spec.kind_margin if kind.opening else 0 for kind in self._kinds]
        best = (cosines - margins).argmax(1)
        return [self._kinds[look] for look in best], cosines[range(len(best)), best]

    def _choose(self, drafts: list[Draft], picture: Floats, kind: Kind) -> Answer:
        """By the writer's own rank, and by the matcher's sight of the picture."""
        spec = self._spec
        texts = [self._wording.finish(draft.text, kind.ends_before) for draft in drafts]
        cosines = self.matcher.texts(texts) @ picture
        best = int(np.argmax([draft.rank for draft in drafts] + spec.matcher_weight * cosines))
        _, confidence, rank, hesitation = drafts[best]
        [subject] = self.matcher.texts([self._wording.subject(texts[best])]) @ picture
        support = cosines[best] + subject - spec.hesitation_weight * hesitation
        never_ended = math.isinf(rank)
        uncertain = never_ended or bool(support < spec.doubt_below)
        return Answer(texts[best], confidence, uncertain)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
