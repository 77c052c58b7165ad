"""Captioning through the OpenAI chat API, with one request for each picture."""

import base64
import math
import re
from collections.abc import Iterable
from http import HTTPStatus
from statistics import fmean
from typing import Any

import numpy as np

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.media.decoding import Picture, encode_picture
from veilcap.models.contract import PROMPT, Answer, Engine, Floats
from veilcap.models.description import SearchSettings
from veilcap.models.reasoning import count_reasoning, without_reasoning
from veilcap.models.server.client import ChatClient, Choice, RefusalError

# Together these fit the 4,096 tokens of context that servers often start with.
SIZE = 1024
MAX_TOKENS = 2048  # with any reasoning

_REQUESTS_UNDER_WAY = 4
_CONFIDENCE = {"logprobs": True, "top_logprobs": 1}
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}  # for llama.cpp and vLLM
# A server may reject these fields. The first of the sets that it takes is used.
_OPTIONAL_FIELDS: list[dict[str, Any]] = [
    _CONFIDENCE | _NO_THINKING | {"reasoning_effort": "none"},  # Ollama heeds only the last
    _CONFIDENCE | _NO_THINKING,
    _CONFIDENCE,
    {},
]
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+")


class ServerEngine(Engine):
    def __init__(self, client: ChatClient, served_name: str) -> None:
        self._client, self._served_name = client, served_name
        self._optional_fields = _OPTIONAL_FIELDS[0]

    @property
    def batch_size(self) -> int:
        return 1  # the server makes its own batches

    @property
    def workers(self) -> int:
        return _REQUESTS_UNDER_WAY

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        return [_answer(self._ask(picture, prompt or PROMPT)) for picture in pictures]

    def _ask(self, picture: Picture, prompt: str) -> Choice:
        request = self._request(picture, prompt)
        try:
            return self._client.complete(request | self._optional_fields)
        except RefusalError:
            self._check_server(prompt)
        return self._client.complete(request | self._optional_fields)

    def _check_server(self, prompt: str) -> None:
        """After a refusal, a grey picture shows whether the fault is that one picture's.

        If it is, the job must go on, or it could never be resumed past that picture.
        """
        request = self._request(np.full((SIZE, SIZE, 3), 128, np.uint8), prompt)
        for fields in _OPTIONAL_FIELDS:
            try:
                self._client.complete(request | fields)
            except RefusalError as refusal:
                if not fields or refusal.status == HTTPStatus.INTERNAL_SERVER_ERROR:
                    raise FatalError(str(refusal)) from None
            else:
                self._optional_fields = fields
                return

    def _request(self, picture: Picture, prompt: str) -> dict[str, Any]:
        """The JPEG is made afresh from the pixels, so it holds none of the file's metadata."""
        jpeg = encode_picture(np.asarray(picture), "JPEG", quality=90)
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        content = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": prompt},
        ]
        return {
            "model": self._served_name,
            "messages": [{"role": "user", "content": content}],
            "temperature": 0,
            "max_tokens": MAX_TOKENS,
            "stream": False,
        }


def _answer(choice: Choice) -> Answer:
    text = without_reasoning(choice.message.content or "")
    caption = _SPACE_OR_CONTROL.sub(" ", text).strip()
    if not caption and choice.finish_reason == "length":
        raise VeilcapError(
            "the model reasoned until its tokens ran out. Use one that can answer without thinking."
        )
    if not caption:
        raise VeilcapError("the model server gave an empty caption")
    is_whole = choice.finish_reason in (None, "stop")
    return Answer(caption, _confidence(choice), uncertain=not is_whole)


def _confidence(choice: Choice) -> float:
    """0 if the server gives no probabilities. In an export, none at all marks a person's words."""
    tokens = (choice.logprobs.content if choice.logprobs else None) or []
    answer = tokens[count_reasoning([token.token for token in tokens]) :]
    scores = [x.logprob for x in answer if x.logprob is not None and x.logprob <= 0]
    return math.exp(fmean(scores)) if scores else 0.0
