"""Inputs, each opened once."""
