"""From git's graph and the ledger: a commit's baseline, anchors and standing. It only reads."""
