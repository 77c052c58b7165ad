"""`veilcap.load`, and the captioner that it returns."""

from dataclasses import replace

from veilcap.base.files import StrPath
from veilcap.documents.finding import Inputs, as_items
from veilcap.models.keywords.vocabulary import Vocabulary, open_vocabulary
from veilcap.models.names import open_model
from veilcap.models.server.options import ServerOptions
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.outcomes import Caption
from veilcap.steps.pipeline import GivenKey, InputPipeline
from veilcap.steps.reporting import reported


class Captioner:
    """A trained model, ready to caption. Get one from `veilcap.load`."""

    def __init__(self, config: CaptionConfig, encoder_data: StrPath | None = None) -> None:
        self._config, self._engine = config, config.load()
        self._encoder_data = encoder_data
        self._vocabulary: Vocabulary | None = None  # the last one, with what it has loaded

    def caption(
        self,
        inputs: Inputs,
        *,
        key: GivenKey = None,
        lens: GivenKey = None,
        beam: int | None = None,
        length_penalty: float | None = None,
        allow_other_key: bool = False,
        prompt: str | None = None,
        ocr: bool = False,
        repair: bool = False,
        keywords: bool = False,
        vocabulary: StrPath | None = None,
        videos: bool = True,
    ) -> list[Caption]:
        """One `Caption` for each input, in order. An input that fails has `error` set.

        An input is a file, a folder, the URL of either, a file's bytes, a Pillow image, a uint8
        array or a `Ciphertext`. With `key` or `lens`, ciphertexts are decrypted in memory.
        `keywords` adds up to ten keywords, and `vocabulary` takes them from that file's terms.
        A video gets the caption of its most typical frame, and `videos=False` leaves them out.
        """
        pipeline = InputPipeline.load(
            key, lens, allow_other_key=allow_other_key, repair=repair, videos=videos
        )
        config = replace(
            self._config,
            pipeline=pipeline,
            beam=beam,
            length_penalty=length_penalty,
            prompt=self._config.prompt if prompt is None else prompt,
            ocr=ocr,
            vocabulary=self._open_vocabulary(vocabulary) if keywords or vocabulary else None,
        )
        runner = CaptionRunner(config, self._engine)
        items = as_items(inputs, config.pipeline.key, videos)
        outcomes = reported(runner.run(items), len(items), config.model.is_slow)
        return [outcome.caption for outcome in outcomes]

    def _open_vocabulary(self, name: StrPath | None) -> Vocabulary:
        last = self._vocabulary
        opened = open_vocabulary(name, self._encoder_data, self._config.runtime)
        self._vocabulary = vocabulary = last if last and last == opened else opened
        return vocabulary


def load(
    model: StrPath = "default",
    *,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    encoder_data: StrPath | None = None,
    prompt: str | None = None,
    server: str | None = None,
    trust_server: bool = False,
    api_key_file: StrPath | None = None,
) -> Captioner:
    """Open a bundled model by name, a folder, or "hf:OWNER/NAME" or "vlm:OWNER/NAME" on the hub.

    `encoder_data` is a folder with the encoder's weights, to use in place of a download.
    `prompt` is for a "vlm:" or "server:" model, wherever a call of `caption` gives none.

    "server:NAME" is a model that the server at the URL `server` runs. Pictures that a key opens
    go to another machine only with `trust_server`, and only by https. The server's API key is
    read from `api_key_file`, or else from $VEILCAP_API_KEY.
    """
    opened = open_model(model, encoder_data, ServerOptions(server, trust_server, api_key_file))
    config = CaptionConfig(opened, InputPipeline(), device, backend, precision, prompt=prompt)
    return Captioner(config, encoder_data)
