"""A concept decoder's bank: which words are concepts, and their directions from the text tower."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import cache_folder
from veilcap.base.progress import progress
from veilcap.base.secrecy import is_secret
from veilcap.base.threads import chunks
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import EncoderSettings
from veilcap.models.encoder_decoder.decoders.concepts import ConceptDecoder
from veilcap.models.encoder_decoder.network import Model
from veilcap.models.encoder_decoder.tensor_files import load_tensors, save_tensors
from veilcap.models.siglip import timm_weights
from veilcap.text.vocabulary import Vocabulary
from veilcap.training.scenes import function_words

_PROMPT = "a photo of {}."
_TEXT_TOKENS = 64  # SigLIP was trained on text that is padded to this length


def choose_concepts(
    vocabulary: Vocabulary,
    captions: Iterable[str],
    text: Iterable[str],
    scenes: Iterable[str],
    most: int,
) -> dict[str, int]:
    """The scenes' words, then the commonest others; each with its count in the captions."""
    said, written, named = (
        Counter(word for line in texts for word in vocabulary.tokens(vocabulary.encode(line)))
        for texts in (captions, text, scenes)
    )
    words = [word for word in vocabulary.words if word[0].isalpha()]
    words = sorted(
        set(words) - function_words(), key=lambda x: (x not in named, -said[x] - written[x], x)
    )
    if not words:
        raise VeilcapError("The captions have no word that could serve as a concept.")
    return {word: said[word] for word in words[:most]}


def fill_bank(model: Model, concepts: dict[str, int], runtime: Runtime) -> None:
    decoder, adapter = model.decoder, model.pooled_adapter
    assert isinstance(decoder, ConceptDecoder)
    embeddings = embed_words(list(concepts), model.description.encoder, runtime)
    # What all prompts share says nothing about a photo.
    decoder.directions.copy_(F.normalize(embeddings - embeddings.mean(0)))
    if decoder.settings.checks:
        decoder.centre.copy_(embeddings.mean(0))
        decoder.distances.copy_((embeddings - decoder.centre).norm(dim=1))
    # The features are centred. Half of their mean goes back: on dev, the prompts then hold more
    # of a caption's words than with all of it or none.
    decoder.offsets.copy_(decoder.directions @ adapter.mean * adapter.scale / 2)
    decoder.concept_tokens.copy_(torch.tensor(model.vocabulary.ids_of(concepts)))
    # A photo matches its rare words, such as "kayak", better than its common ones, such as "man".
    shares = torch.tensor(list(concepts.values())) / max(1, *concepts.values())
    decoder.salience.copy_((1 + 20 * shares).rsqrt())


def embed_words(words: Sequence[str], encoder: EncoderSettings, runtime: Runtime) -> Tensor:
    """(words, channels), each of length 1. They are cached in groups, as they are made."""
    if encoder.name not in timm_weights.ARCHITECTURES or encoder.stored_with_model:
        raise VeilcapError(
            "The concept decoder needs a frozen encoder with a text tower: "
            + ", ".join(timm_weights.ARCHITECTURES)
        )
    key = hashlib.sha256(json.dumps([encoder.sha256, _PROMPT]).encode()).hexdigest()[:32]
    file, known = cache_folder("concepts") / f"{key}.safetensors", {}
    try:
        known = load_tensors(file)[0]
    except FormatError:
        file.unlink(missing_ok=True)
    if missing := [word for word in words if word not in known]:
        tower = _TextTower(encoder, runtime)
        with progress("embedding concepts", len(missing), "word") as bar:
            for group in chunks(missing, 256):
                for batch in chunks(group, 16):
                    known.update(zip(batch, tower(batch), strict=True))
                    bar.update(len(batch))
                if not is_secret():  # the words tell what the pictures show
                    save_tensors(file, known)
    return torch.stack([known[word] for word in words])


class _TextTower:
    def __init__(self, encoder: EncoderSettings, runtime: Runtime) -> None:
        import transformers

        transformers.logging.set_verbosity_error()  # it would list the photo tower's weights
        name, revision, self.runtime = encoder.name, encoder.revision or "main", runtime
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
        self.tower = transformers.SiglipTextModel.from_pretrained(name, revision=revision)
        torch.nn.Module.to(self.tower, runtime.device)

    def __call__(self, words: list[str]) -> Tensor:
        texts = [_PROMPT.format(word) for word in words]
        ids = self.tokenizer(texts, padding="max_length", max_length=_TEXT_TOKENS)["input_ids"]
        with torch.no_grad(), self.runtime.autocast():
            embeddings = self.tower(torch.tensor(ids, device=self.runtime.device)).pooler_output
        return F.normalize(embeddings.float().cpu())
