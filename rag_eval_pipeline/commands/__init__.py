"""The work that several commands share, or that is too long for its command's module."""
