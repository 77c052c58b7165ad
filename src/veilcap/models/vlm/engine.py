"""Captioning with `transformers`' own `generate`."""

import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import transformers
from PIL import Image

from veilcap.base.errors import VeilcapError
from veilcap.media.decoding import Picture
from veilcap.models.backends.pretrained import LOCAL_AND_INERT, load_pretrained, quietly
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import PROMPT, Answer, Engine, Floats
from veilcap.models.description import SearchSettings
from veilcap.models.reasoning import count_reasoning, opens_reasoning, without_reasoning

_REASONING_TOKENS = 1024  # more, for a model whose reasoning cannot be switched off


class HubEngine(Engine):
    def __init__(self, name: str, folder: Path, runtime: Runtime, task: str | None) -> None:
        """`task` is the prompt where the user gives none, if this model needs one of its own."""
        self._name, self.runtime, self._task = name, runtime, task
        self._lock = threading.Lock()
        with self._explained("cannot be loaded as an image-text model"):
            kind = transformers.AutoModelForImageTextToText
            self._network = load_pretrained(kind, folder, runtime)
            processor = transformers.AutoProcessor.from_pretrained(folder, **LOCAL_AND_INERT)
            if not isinstance(processor, transformers.ProcessorMixin):  # two separate towers
                processor = transformers.VisionTextDualEncoderProcessor(
                    transformers.AutoImageProcessor.from_pretrained(folder, **LOCAL_AND_INERT),
                    transformers.AutoTokenizer.from_pretrained(folder, **LOCAL_AND_INERT),
                )
        self._processor: Any = processor
        self._tokenizer = tokenizer = self._processor.tokenizer
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        # Some models answer a prompt. The others, such as BLIP, take it as the caption's opening.
        self._answers_prompts = bool(
            processor.chat_template or getattr(processor, "image_token", None)
        )
        added = tokenizer.added_tokens_decoder
        self._special_texts = [token.content for token in added.values() if token.special]

    @property
    def batch_size(self) -> int:
        return 1 if self.runtime.device == "cpu" else 8  # a picture may be thousands of tokens

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        images = [Image.fromarray(np.asarray(picture)) for picture in pictures]
        with self._lock, self._explained("could not caption"):
            inputs = self._inputs(images, prompt or self._task)
            is_reasoning = self._is_reasoning(inputs)
            most = search.max_words + (_REASONING_TOKENS if is_reasoning else 0)
            output = self._network.generate(
                **inputs.to(self._network.device, self._network.dtype),
                do_sample=False,
                num_beams=search.beam,
                length_penalty=search.length_penalty,
                max_new_tokens=most,
                use_cache=True,
                return_dict_in_generate=True,
                output_logits=True,
            )
            if output.logits[0].isnan().any():
                raise VeilcapError(
                    f"{self._name}: its numbers overflow in {self.runtime.precision}, or its "
                    "weights are damaged. Try --precision fp32."
                )
            return [self._read(output, photo, most, is_reasoning) for photo in range(len(images))]

    def _is_reasoning(self, inputs: Any) -> bool:
        """Some templates begin the model's reasoning, though they were asked not to."""
        if not self._processor.chat_template:
            return False
        return opens_reasoning(self._tokenizer.decode(inputs["input_ids"][0, -16:]))

    def _inputs(self, images: list[Image.Image], prompt: str | None) -> Any:
        processor = self._processor
        if processor.chat_template:
            request = {"type": "text", "text": prompt or PROMPT}
            chats = [
                [{"role": "user", "content": [{"type": "image", "image": image}, request]}]
                for image in images
            ]
            return processor.apply_chat_template(
                chats,
                add_generation_prompt=True,
                enable_thinking=False,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs={"padding": True},
            )
        if not (prompt or self._answers_prompts):
            return processor.image_processor(images, return_tensors="pt")
        inputs = processor(images=images, text=[prompt or ""] * len(images), return_tensors="pt")
        if self._network.config.model_type == "git":  # BLIP drops the closing token by itself
            inputs.update({name: inputs[name][:, :-1] for name in ("input_ids", "attention_mask")})
        return inputs

    def _read(self, output: Any, photo: int, most: int, is_reasoning: bool) -> Answer:
        # The row of each step's logits that a token came from; -1 past the caption's end.
        beams = getattr(output, "beam_indices", None)
        rows = [photo] * len(output.logits) if beams is None else beams[photo].tolist()
        sequence = output.sequences[photo].tolist()
        tokens = sequence[-len(rows) :]
        pieces = [self._tokenizer.decode([token]) for token in tokens]
        first = count_reasoning(pieces, is_reasoning)
        special = set(self._tokenizer.all_special_ids)
        scores = [
            float(output.logits[step][rows[step]].float().log_softmax(-1)[tokens[step]])
            for step in range(first, min(len(tokens), len(output.logits)))
            if rows[step] >= 0 and tokens[step] not in special
        ]
        is_cut_off = len(tokens) == most and rows[-1] >= 0 and tokens[-1] not in special
        caption = self._text(tokens if self._answers_prompts else sequence, is_reasoning)
        confidence = math.exp(fmean(scores)) if scores else 0.0
        return Answer(caption, confidence, uncertain=is_cut_off or not scores)

    def _text(self, tokens: list[int], is_reasoning: bool) -> str:
        if not self._processor.chat_template:
            return " ".join(self._tokenizer.decode(tokens, skip_special_tokens=True).split())
        # Special tokens are taken out last, since the marks around reasoning may be among them.
        text = without_reasoning(self._tokenizer.decode(tokens), is_reasoning)
        for special in self._special_texts:
            text = text.replace(special, "")
        return " ".join(text.split())

    @contextmanager
    def _explained(self, failure: str) -> Iterator[None]:
        try:
            with quietly():
                yield
        except VeilcapError:
            raise
        except Exception as error:  # `transformers` raises errors of many types
            cause = " ".join(str(error).split())[:300]
            if "trust_remote_code" in str(error):
                cause = "it needs code of its own, which veilcap never runs"
            raise VeilcapError(f"{self._name}: {failure} ({cause})") from error
