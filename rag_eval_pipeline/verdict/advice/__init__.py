"""Where the failing cases could be won. It is worked out from stored replies, and gates nothing."""
