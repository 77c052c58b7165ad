"""SigLIP, which puts pictures and sentences in one space."""
