"""Any image-text model of `transformers`, named as `vlm:`."""
