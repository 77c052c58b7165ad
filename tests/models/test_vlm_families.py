"""The well-known families of hub models, with a few random weights. Each has its own ways."""

import pytest
import torch
import transformers as hf
from PIL import Image
from tiny_models import TOWER, shaken
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from veilcap import VeilcapError
from veilcap.media.decoding import as_pixels
from veilcap.models.backends import runtime
from veilcap.models.names import open_model

WORDS = ["<pad>", "<s>", "</s>", "<unk>", "<image>", "a", "photo", "of", "dog", "cat", "red", "bed"]
WORDS += ["caption", "en", "describe?", "<think>", "</think>", "<begin>", "<end>", "<video>"]
IDS = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
VISION, SIZE = TOWER | {"image_size": 32, "patch_size": 16}, {"height": 32, "width": 32}
TEXT = TOWER | IDS | {"num_key_value_heads": 1, "head_dim": 16}
PICTURES = [as_pixels(x("L")) for x in (Image.linear_gradient, Image.radial_gradient)]
# As a reasoning model's: the reasoning is begun, and ended at once if it is switched off.
CHAT = (
    "<s> PICTURE {{ messages[0]['content'][1]['text'] }} <think>"
    "{% if enable_thinking is false %} </think>{% endif %}"
)


def tokenizer(template="$A", **special):
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    names = ("pad_token", "bos_token", "eos_token", "unk_token")
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        model_input_names=["input_ids", "attention_mask"],
        extra_special_tokens=special,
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
        text_config=TEXT | {"model_type": "gemma"},
        image_token_index=4,
        projection_dim=32,
        hidden_size=32,
    )
    return hf.PaliGemmaForConditionalGeneration(config), hf.PaliGemmaProcessor(images, tokenizer())


def florence():
    vision = {"depths": [1], "patch_size": [7], "patch_stride": [16], "patch_padding": [3]}
    vision |= {"patch_prenorm": [False], "embed_dim": [32], "num_heads": [2], "num_groups": [2]}
    text = IDS | {"model_type": "bart", "d_model": 32, "decoder_start_token_id": 2}
    for side in ("encoder", "decoder"):
        text |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
    config = hf.Florence2Config(
        vision_config=vision | {"projection_dim": 32}, text_config=text, image_token_id=4
    )
    images = hf.CLIPImageProcessor(size=SIZE, do_center_crop=False)
    images.image_seq_length = 5
    processor = hf.Florence2Processor(images, tokenizer(image_token="<image>"))
    return hf.Florence2ForConditionalGeneration(config), processor


def gemma3():
    marks = {"image_token": "<image>", "boi_token": "<begin>", "eoi_token": "<end>"}
    config = hf.Gemma3Config(
        vision_config=VISION | {"vision_use_head": False},
        text_config=TEXT,
        mm_tokens_per_image=4,
        **{f"{name}_index": WORDS.index(mark) for name, mark in marks.items()},
    )
    images, chat = hf.Gemma3ImageProcessor(size=SIZE), CHAT.replace("PICTURE", "<begin>")
    processor = hf.Gemma3Processor(images, tokenizer(**marks), chat, image_seq_length=4)
    return hf.Gemma3ForConditionalGeneration(config), processor


def llava(chat=CHAT):
    config = hf.LlavaConfig(
        vision_config=VISION | {"model_type": "clip_vision_model"},
        text_config=TEXT | {"model_type": "llama"},
        image_token_index=4,
    )
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SIZE),
        tokenizer(image_token="<image>", end_of_reasoning="</think>"),
        patch_size=16,
        vision_feature_select_strategy="default",
        chat_template=chat.replace("PICTURE", "<image>"),
        num_additional_image_tokens=1,
    )
    return hf.LlavaForConditionalGeneration(config), processor


def qwen3_vl():
    marks = {"image_token": "<image>", "video_token": "<video>"}
    marks |= {"vision_start_token": "<begin>", "vision_end_token": "<end>"}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    vision |= {
        "out_hidden_size": 32,
        "num_position_embeddings": 16,
        "deepstack_visual_indexes": [0],
    }
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    config = hf.Qwen3VLConfig(
        vision_config=vision,
        text_config=TEXT | {"rope_parameters": rope},
        **{f"{name}_id": WORDS.index(mark) for name, mark in marks.items()},
    )
    areas = {"shortest_edge": 32**2, "longest_edge": 64**2}
    processor = hf.Qwen3VLProcessor(
        hf.Qwen2VLImageProcessor(size=areas, patch_size=16),
        tokenizer(**marks),
        hf.Qwen3VLVideoProcessor(),
        CHAT.replace("PICTURE", "<begin><image><end>"),
    )
    return hf.Qwen3VLForConditionalGeneration(config), processor


def saved(parts, folder):
    network, *others = parts
    for part in (shaken(network), *others):
        part.save_pretrained(folder)
    return open_model(folder)


@pytest.mark.parametrize(
    "make", [blip, git, two_towers, paligemma, florence, gemma3, llava, qwen3_vl]
)
def test_a_prompt_opens_the_caption_unless_the_model_answers_it(make, tmp_path):
    model, opens = saved(make(), tmp_path), make in (blip, git, two_towers)
    engine, search = model.load("cpu", "torch", "fp32"), model.search.changed(max_words=4)
    for prompt in (None, "a photo of"):
        together = [x.caption for x in engine.describe(PICTURES, search, prompt)]
        assert together == [engine.describe([x], search, prompt)[0].caption for x in PICTURES]
        assert {x.startswith("a photo of") for x in together} == {bool(prompt and opens)}


@pytest.mark.parametrize(
    ("make", "ending"),
    [
        (paligemma, "caption en"),
        (florence, "describe? </s>"),
        (gemma3, "<think> </think>"),
        (qwen3_vl, "<think> </think>"),
    ],
)
def test_each_is_given_its_task_and_told_not_to_reason(make, ending, tmp_path, monkeypatch):
    model, prompts = saved(make(), tmp_path), []
    engine = model.load("cpu", "torch", "fp32")
    generate = engine._network.generate

    def noting(**inputs):
        prompts.append(" ".join(WORDS[token] for token in inputs["input_ids"][0]))
        return generate(**inputs)

    monkeypatch.setattr(engine._network, "generate", noting)
    engine.describe(PICTURES, model.search.changed(max_words=1), None)
    assert prompts[0].endswith(ending)


@pytest.mark.parametrize(
    ("written", "caption"),
    [("dog dog dog dog </think> a cat </s>", "a cat"), ("dog dog dog dog </s>", "")],
)
def test_reasoning_that_cannot_be_switched_off_is_left_out(written, caption, tmp_path):
    model = saved(llava(CHAT.partition("{% if")[0]), tmp_path)
    engine, words = model.load("cpu", "torch", "fp32"), iter(written.split())

    def write_next_word(_, __, logits):
        word, logits = next(words), torch.zeros_like(logits)
        logits[..., WORDS.index(word)] = 1 if word == "dog" else 50
        return logits

    engine._network.lm_head.register_forward_hook(write_next_word)
    (answer,) = engine.describe(PICTURES[:1], model.search.changed(max_words=3), None)
    assert answer[:3] == (caption, pytest.approx(1 if caption else 0), not caption)


def test_gemma_3_never_runs_in_fp16(tmp_path, monkeypatch):
    model = saved(gemma3(), tmp_path)
    with pytest.raises(VeilcapError, match="writes nothing in fp16"):
        model.load("cpu", "torch", "fp16")
    monkeypatch.setattr(runtime, "_torch_precision", lambda *_: "fp16")  # as on an older GPU
    assert model.load("cpu")._network.dtype == torch.float32


def test_any_other_overflow_is_an_error_and_no_empty_caption(tmp_path):
    model = saved(llava(), tmp_path)
    engine = model.load("cpu", "torch", "fp16")
    engine._network.model.language_model.layers[0].mlp.down_proj.weight.data.fill_(6e4)
    with pytest.raises(VeilcapError, match="overflow in fp16"):
        engine.describe(PICTURES, model.search.changed(max_words=1), None)
