"""Graphs that a language model extracted, which differ from one run to the next."""
