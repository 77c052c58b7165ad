"""An image encoder with a decoder that veilcap trains: the papers' models, and the small ones."""
