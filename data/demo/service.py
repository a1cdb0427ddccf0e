"""A small RAG service: it searches a help centre, and quotes the best sentence as its answer.

python service.py PORT
"""

import json
import math
import re
import sys
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

METADATA = {}


def words(text):
    return re.findall(r"\w+", text.lower())


def load_passages():
    for line in Path(__file__).with_name("corpus.jsonl").read_text("utf-8").splitlines():
        document = json.loads(line)
        METADATA[document["id"]] = document["metadata"]
        for paragraph in document["text"].split("\n\n"):
            yield document["id"], paragraph, Counter(words(f"{document['title']} {paragraph}"))


PASSAGES = list(load_passages())
HOLDING = Counter(word for _, _, counts in PASSAGES for word in counts)


def relevance(asked, counts):
    """BM25, without its allowance for length."""
    return sum(
        math.log(1 + len(PASSAGES) / HOLDING[word]) * counts[word] / (counts[word] + 1.2)
        for word in asked
        if word in counts and word in HOLDING
    )


def answer(question, filters):
    asked = sorted(set(words(question)))
    allowed = [one for one in PASSAGES if filters.items() <= METADATA[one[0]].items()]
    best = sorted(allowed, key=lambda passage: -relevance(asked, passage[2]))[:10]
    sentences = re.split(r"(?<=[.?!])\s+", best[0][1])
    return {
        "answer": max(sentences, key=lambda one: relevance(asked, Counter(words(one)))),
        "sources": [{"id": id_} for id_, _, _ in best],
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(answer(request["question"], request.get("filters", {}))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
