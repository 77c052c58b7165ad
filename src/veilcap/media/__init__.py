"""From bytes to upright RGB, and what a picture holds: metadata, visible text or nothing."""
