"""The caption-model contract, and a package for each kind of model behind it."""
