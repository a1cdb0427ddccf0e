"""Asks a system one question, and works out the options that read its reply."""
