# Each commit is checked out, started on a free port, asked every case, and stopped.
suites:
  helpdesk:
    corpus: corpus.jsonl
    cases: cases.yaml
    target:
      type: http
      url: http://127.0.0.1:{port}/query
      launch:
        start: python3 service.py {port}
        builds_index: true
    # The default gates hold these. Left out, answers would be judged too, by larger models.
    metrics: [nDCG@10, Recall@10]
