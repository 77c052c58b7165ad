"""The default model: SmolVLM generates captions, and SigLIP 2 reranks and checks them."""
