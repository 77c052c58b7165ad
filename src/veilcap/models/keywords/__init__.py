"""Keywords from a picture's embedding: the vocabularies, and the choice among their terms."""
