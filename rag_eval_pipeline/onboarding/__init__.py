"""What `rag-eval init` does: probing a server, the starter files and CI pipelines."""
