"""The default model: SmolVLM writes, and SigLIP 2 tells kinds apart, chooses and doubts."""
