"""A folder of age files that hides their names, and can be checked. See docs/vault-format.md."""
