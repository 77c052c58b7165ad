"""Embed the built-in vocabulary of keywords again, after a change to its terms.txt.

    python tools/keyword_embeddings.py

It writes embeddings.npz beside that file. Only the parts of the list that changed take time.
"""

from veilcap.models.keywords.embeddings import BUNDLED_FILE, embed_terms, save_built_in
from veilcap.models.keywords.terms import built_in_terms
from veilcap.models.siglip.embedder import Embedder


def main():
    embedder, texts = Embedder.bundled(), [term.text for term in built_in_terms()]
    save_built_in(embed_terms(texts, embedder, ("cpu", "onnx", "int8")), embedder)
    print(f"{BUNDLED_FILE}: {len(texts):,} terms, {BUNDLED_FILE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
