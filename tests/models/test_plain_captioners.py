"""Hub models that have no chat template, each with its own way to take a prompt."""

import pytest
import transformers as hf
from PIL import Image
from tiny_models import TOWER, shaken
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from veilcap.media.decoding import as_pixels
from veilcap.models.names import open_model

WORDS = ["<pad>", "<s>", "</s>", "<unk>", "<image>", "a", "photo", "of", "dog", "cat", "red", "bed"]
IDS = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
VISION, SIZE = TOWER | {"image_size": 32, "patch_size": 16}, {"height": 32, "width": 32}


def tokenizer(template="$A"):
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    names = ("pad_token", "bos_token", "eos_token", "unk_token")
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        model_input_names=["input_ids", "attention_mask"],
        **dict(zip(names, WORDS, strict=False)),
    )


def blip():
    text = TOWER | IDS | {"sep_token_id": 2, "encoder_hidden_size": 32}
    model = hf.BlipForConditionalGeneration(hf.BlipConfig(text_config=text, vision_config=VISION))
    return model, hf.BlipProcessor(hf.BlipImageProcessor(size=SIZE), tokenizer("<s> $A </s>"))


def git():
    model = hf.GitForCausalLM(hf.GitConfig(vision_config=VISION, **TOWER, **IDS))
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SIZE)
    return model, hf.GitProcessor(images, tokenizer("<s> $A </s>"))


def two_towers():
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        hf.ViTConfig(**VISION), hf.GPT2Config(n_embd=32, n_layer=1, n_head=2, **IDS)
    )
    config.decoder_start_token_id, config.pad_token_id = 1, 0
    return hf.VisionEncoderDecoderModel(config), hf.ViTImageProcessor(size=SIZE), tokenizer()


def paligemma():
    images = hf.SiglipImageProcessor(size=SIZE)
    images.image_seq_length = 4
    config = hf.PaliGemmaConfig(
        vision_config=VISION | {"model_type": "siglip_vision_model", "vision_use_head": False},
        text_config=TOWER | IDS | {"model_type": "gemma", "num_key_value_heads": 1, "head_dim": 16},
        image_token_index=4,
        projection_dim=32,
        hidden_size=32,
    )
    return hf.PaliGemmaForConditionalGeneration(config), hf.PaliGemmaProcessor(images, tokenizer())


@pytest.mark.parametrize(
    ("make", "opens"), [(blip, True), (git, True), (two_towers, True), (paligemma, False)]
)
def test_a_prompt_opens_the_caption_unless_the_model_answers_it(make, opens, tmp_path):
    network, *others = make()
    for part in (shaken(network), *others):
        part.save_pretrained(tmp_path)
    model = open_model(tmp_path)
    engine, search = model.load("cpu", "torch", "fp32"), model.search.changed(max_words=4)
    pictures = [as_pixels(x("L")) for x in (Image.linear_gradient, Image.radial_gradient)]
    for prompt in (None, "a photo of"):
        together = [x.caption for x in engine.describe(pictures, search, prompt)]
        assert together == [engine.describe([x], search, prompt)[0].caption for x in pictures]
        assert {x.startswith("a photo of") for x in together} == {bool(prompt and opens)}
