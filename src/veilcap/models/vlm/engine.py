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
from veilcap.models.contract import Answer, Engine, Floats
from veilcap.models.description import SearchSettings


class HubEngine(Engine):
    def __init__(self, name: str, folder: Path, runtime: Runtime, question: str) -> None:
        """A chat model is asked `question` where the user gives no prompt."""
        self._name, self.runtime, self._question = name, runtime, question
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
            output = self._network.generate(
                **self._inputs(images, prompt).to(self._network.device, self._network.dtype),
                do_sample=False,
                num_beams=search.beam,
                length_penalty=search.length_penalty,
                max_new_tokens=search.max_words,
                use_cache=True,
                return_dict_in_generate=True,
                output_logits=True,
            )
            return [self._read(output, photo, search.max_words) for photo in range(len(images))]

    def _inputs(self, images: list[Image.Image], prompt: str | None) -> Any:
        processor = self._processor
        if processor.chat_template:
            request = {"type": "text", "text": prompt or self._question}
            chats = [
                [{"role": "user", "content": [{"type": "image", "image": image}, request]}]
                for image in images
            ]
            return processor.apply_chat_template(
                chats,
                add_generation_prompt=True,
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

    def _read(self, output: Any, photo: int, most: int) -> Answer:
        # The row of each step's logits that a token came from; -1 past the caption's end.
        beams = getattr(output, "beam_indices", None)
        rows = [photo] * len(output.logits) if beams is None else beams[photo].tolist()
        sequence = output.sequences[photo].tolist()
        special = set(self._tokenizer.all_special_ids)
        tokens = sequence[-len(rows) :]
        scores = [
            float(logits[row].float().log_softmax(-1)[token])
            for logits, row, token in zip(output.logits, rows, tokens, strict=False)
            if row >= 0 and token not in special
        ]
        text = self._tokenizer.decode(
            tokens if self._answers_prompts else sequence, skip_special_tokens=True
        )
        confidence = math.exp(fmean(scores)) if scores else 0.0
        return Answer(" ".join(text.split()), confidence, uncertain=len(scores) in (0, most))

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
