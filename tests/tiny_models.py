"""SmolVLM and SigLIP with a few random weights, saved as the hub has them."""

import io

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from veilcap.models.hub import sha256
from veilcap.models.smolvlm.model import SmolVlmModel
from veilcap.models.smolvlm.spec import Spec

SENTENCES = [
    'A red dog sits in Paris, possibly injured, near a sign that says "stop" for $4.99.',
    "An old muslim man and a black man with a black cat, showing a small, green TV.",
    "Two cats on a bed in paris. User: Assistant: Describe this image in one short sentence.",
]
SPECIAL = ["<pad>", "<|im_start|>", "<end_of_utterance>", "<image>"]
SPECIAL += ["<fake_token_around_image>", "<global-img>"]
TEMPLATE = (
    "<|im_start|>User:{% for part in messages[0]['content'] %}"
    "{{ part['text'] if part['type'] == 'text' else '<image>' }}{% endfor %}"
    "<end_of_utterance>\nAssistant:"
)
TOWER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


def shaken(model):
    """As made, norms and biases are ones and zeros, which would hide a fault in their use."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        gain = "norm" in name and name.endswith("weight")
        weight.data.normal_(float(gain), weight.shape[-1] ** -0.5)
    return model


def write_smolvlm(folder):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator([f" {sentence}" for sentence in SENTENCES], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="<end_of_utterance>"
    )
    sides = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 64}}
    transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(do_image_splitting=False, **sides),
        tokenizer,
        transformers.SmolVLMVideoProcessor(),
        image_seq_len=4,
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
    text = TOWER | {"hidden_size": 96, "num_attention_heads": 6, "num_key_value_heads": 2}
    text |= {
        "vocab_size": len(tokenizer),
        "rope_theta": 1e5,
        "rms_norm_eps": 1e-5,
        "eos_token_id": 2,
    }
    config = transformers.SmolVLMConfig(
        vision_config=TOWER | {"image_size": 64, "patch_size": 16},
        text_config=text | {"model_type": "llama"},
        image_token_id=SPECIAL.index("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    shaken(transformers.SmolVLMForConditionalGeneration(config)).save_pretrained(folder)
    return folder


def write_siglip(folder):
    text = TOWER | {"vocab_size": 64, "max_position_embeddings": 16, "projection_size": 32}
    config = transformers.SiglipConfig(
        text_config=text, vision_config=TOWER | {"image_size": 32, "patch_size": 16}
    )
    shaken(transformers.SiglipModel(config)).save_pretrained(folder)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=(stored := io.BytesIO()),
        model_type="char",
        **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "minloglevel": 2},
    )
    (folder / "tokenizer.model").write_bytes(stored.getvalue())
    return folder


def write_tuned(folder, **changes):
    """The default's own rules and prompt, on tiny networks."""
    table = SmolVlmModel.bundled("default-2").spec.model_dump()
    snapshots = {"generator": table["generator"], "reranker": table["reranker"]["snapshot"]}
    for part, write in (("generator", write_smolvlm), ("reranker", write_siglip)):
        own = write(folder / "tiny" / part)
        files = {name: sha256(own / name) for name in snapshots[part]["files"]}
        snapshots[part] |= {"repository": f"tiny/{part}", "revision": part, "files": files}
    table["reranker"] |= {"size": 32, "text_tokens": 16, "heads": 2}
    table |= {"size": 64, "vision_heads": 2, "text_heads": 6}
    table["search"]["max_words"] = 8
    return SmolVlmModel("tiny-2", None, Spec.parse(table | changes, "tiny"), folder)
