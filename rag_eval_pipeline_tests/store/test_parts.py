import gzip
import itertools
import random
import tempfile
from pathlib import Path

import pytest

from rag_eval_pipeline.config import S3Config
from rag_eval_pipeline.errors import LostError, StoreError
from rag_eval_pipeline.records import Citation, Document, Outcome, Reply, Request, Source
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.objects import Objects, object_key
from rag_eval_pipeline.store.opening import OutboxStore
from rag_eval_pipeline.store.parts import MOST_PACKS, SMALLEST_PACK, Parts, Series, parts_key
from rag_eval_pipeline.store.s3 import S3Store
from rag_eval_pipeline_tests.support.projects import DOCUMENTS, json_lines

CORPORA, REPLIES = Series.of_corpora("drinks"), Series.of_replies("drinks")


class Machines:
    """Every call is made by a machine that has seen nothing yet."""

    def __init__(self, folder):
        self.folder, self.store = folder, FolderStore(folder / "store")

    def objects(self):
        return Objects(self.store, Path(tempfile.mkdtemp(dir=self.folder)))

    def put(self, records, series):
        """Returns the hash, once the records have been read back."""
        content_hash = self.objects().put(records, series)
        assert self.get(content_hash, type(records[0])) == records
        return content_hash

    def get(self, content_hash, kind=Outcome):
        return list(self.objects().get(content_hash, kind))

    def growth(self, records, series):
        before = self.size()
        self.put(records, series)
        return self.size() - before

    def size(self):
        return sum(len(self.store.get(key)) for key in self.store.keys(""))

    def packs(self, content_hash):
        return list(Parts.read(self.store, content_hash).packs)


@pytest.fixture
def machines(tmp_path):
    return Machines(tmp_path)


def text(number, size=2000):
    return random.Random(number).randbytes(size // 2).hex()


def corpus(numbers, size=2000):
    return [Document(f"d{number}", text(number, size)) for number in numbers]


def outcomes(numbers, attempt="first"):
    return [
        Outcome(
            Request(f"q{n}", "?"),
            Reply("Yes", sources=(Source("d", text=text(n)),)),
            asked_in=attempt,
        )
        for n in numbers
    ]


@pytest.mark.parametrize(("series", "make"), [(CORPORA, corpus), (REPLIES, outcomes)])
def test_a_small_change_takes_little_room_and_the_hash_is_that_of_the_whole(machines, series, make):
    first = machines.growth(make(range(200)), series)
    changed = make([*range(100), 1000, *range(199, 101, -1)])
    assert machines.growth(changed, series) < first / 20
    assert machines.growth(changed, series) == 0
    assert machines.put(changed, series) == machines.put(changed, None)


def test_any_text_comes_back_as_it_was(machines):
    draw, bits = random.Random(0), ['"text":"', '"', "\\", "\n", "\0", "é", "𝄞", " ", '\\"', "tea"]
    texts = ["".join(draw.choices(bits, k=draw.choice([0, 9, 900]))) for _ in range(300)]
    for attempt in "abc":
        chosen = [draw.sample(texts, 5) for _ in range(60)]
        records = [
            Outcome(
                Request(a, a),
                Reply(b, None, (Source(c, text=c),), (Citation(quote=d),), {e: {"text": e}}),
                asked_in=attempt,
            )
            for a, b, c, d, e in chosen
        ]
        assert machines.packs(machines.put(records, REPLIES))
        machines.put(
            [Document(f"d{n}", one) for n, one in enumerate(texts) if draw.random() < 0.9], CORPORA
        )


def test_small_objects_and_replies_without_passages_stay_in_format_1(machines):
    bare = [Outcome(Request(f"q{n}", "?"), Reply(text(n))) for n in range(100)]
    hashes = [machines.put(outcomes(range(5)), REPLIES), machines.put(bare, REPLIES)]
    hashes.append(machines.put(corpus(range(100)), CORPORA))
    assert machines.objects().format_for(*hashes, None) == 1
    assert machines.objects().format_for(*hashes, machines.put(corpus(range(101)), CORPORA)) == 2


def test_a_corpus_of_format_1_serves_as_a_pack(machines):
    whole = machines.put(corpus(range(100)), None)
    machines.put(corpus(range(100)), CORPORA)
    assert machines.packs(machines.put(corpus(range(101)), CORPORA)) == [whole]


def test_a_long_history_needs_few_packs(machines):
    hashes = [machines.put(corpus(range(count), SMALLEST_PACK), CORPORA) for count in range(1, 20)]
    counts = [len(machines.packs(content_hash)) for content_hash in hashes[1:]]
    assert max(counts) == MOST_PACKS and counts[-1] < MOST_PACKS


def test_a_pack_of_which_little_is_used_is_not_read_for_it(machines):
    large = machines.packs(machines.put(outcomes(range(200)), REPLIES))
    assert machines.packs(machines.put(outcomes(range(40)), REPLIES)) != large
    # The branch that needs all of it still finds it.
    assert machines.packs(machines.put(outcomes(range(200), "later"), REPLIES)) == large


@pytest.mark.parametrize("damage", [b"", b"nonsense", gzip.compress(b'"other"\n', mtime=0)])
def test_a_damaged_pack_is_never_read_nor_used_again(machines, damage):
    first = machines.put(outcomes(range(50)), REPLIES)
    (pack,) = machines.packs(first)
    machines.store.put(object_key(pack), damage)
    with pytest.raises(LostError, match=f"{pack}.* is damaged"):
        machines.get(first)
    machines.put(outcomes(range(50), "again"), REPLIES)
    assert machines.get(first) == outcomes(range(50))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"Yes", b"No"),
        (b"[0,1,", b"[0,2,"),
        (b"[0,1,", b"[7,1,"),
        (b"[0,0,", b"[0,-9,"),
        (b"{", b""),
    ],
)
def test_damaged_parts_are_never_read(machines, old, new):
    content_hash = machines.put(outcomes(range(50)), REPLIES)
    stored = gzip.decompress(machines.store.get(parts_key(content_hash)))
    machines.store.put(parts_key(content_hash), gzip.compress(stored.replace(old, new, 1)))
    with pytest.raises(LostError, match=r"parts\.gz is damaged"):
        machines.get(content_hash)


@pytest.mark.parametrize(
    ("series", "make"), [(CORPORA, corpus), (REPLIES, outcomes), (None, corpus)]
)
def test_writing_an_object_mends_it_whichever_file_is_damaged(machines, series, make):
    versions = [make(range(100)), make(range(150)), make(range(3))]
    for records in versions:
        machines.put(records, series)
    sound = {key: machines.store.get(key) for key in machines.store.keys("objects")}
    for damaged, records in itertools.product(sound, versions):
        for key in machines.store.keys("objects"):
            machines.store.delete(key)
        for key, content in (sound | {damaged: sound[damaged][:-20]}).items():
            machines.store.put(key, content)
        machines.put(records, series)


def test_the_printed_remedy_mends_a_baselines_corpus(project, repository):
    filler = [{"id": document.id, "text": document.text} for document in corpus(range(100))]
    project.configure(gates=[{"metric": "Hit@1", "max_worse": 0}])
    first = repository.commit({"corpus.jsonl": json_lines([*DOCUMENTS, *filler])})
    project.run()
    repository.commit({"corpus.jsonl": json_lines([*DOCUMENTS, *filler[1:]])})
    project.run()
    pack = max((project.store / "objects").iterdir(), key=lambda path: path.stat().st_size)
    sound = gzip.decompress(pack.read_bytes())
    pack.write_bytes(b"nonsense")
    project.run("--commit", first, "--allow-no-baseline")
    assert gzip.decompress(pack.read_bytes()) == sound
    after = project.run()
    assert after.code == 0 and "damaged" not in after.stderr


def test_parts_of_a_later_format_are_refused_and_not_taken_for_lost(machines):
    machines.store.put(parts_key("0" * 64), gzip.compress(b'{"format": 3}\n'))
    with pytest.raises(StoreError, match="has format 3") as refused:
        machines.get("0" * 64)
    assert not isinstance(refused.value, LostError)


@pytest.mark.parametrize("hint", ["nonsense", '{"../format.json": 1}', f'{{"{"0" * 64}": 1}}'])
def test_a_wrong_hint_only_costs_room(machines, hint):
    machines.store.put("cache/packs/drinks/replies.json", hint.encode())
    assert len(machines.packs(machines.put(outcomes(range(50)), REPLIES))) == 1


def test_an_outbox_publishes_packs_before_the_parts_that_name_them(tmp_path):
    outbox = OutboxStore(FolderStore(tmp_path / "remote"), tmp_path / "outbox")
    keys = [parts_key("0" * 64), object_key("f" * 64)]
    for key in keys:
        outbox.waiting.put(key, b"")
    outbox.remote.put(f"{keys[1]}/a folder in its place", b"")
    outbox.publish()
    assert outbox.waiting.keys("") == keys


def test_s3_gets_a_few_requests_however_many_passages_there_are(machines, s3, monkeypatch):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    machines.store = S3Store(f"s3://{s3.bucket}", S3Config())
    machines.put(outcomes(range(1000)), REPLIES)
    s3.requests.clear()
    machines.put(outcomes(range(50, 1050), "second"), REPLIES)
    assert len(s3.requests) <= 15
