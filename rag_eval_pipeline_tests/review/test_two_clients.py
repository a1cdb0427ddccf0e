"""Two clients and a sheet act on one label file at random, and nothing is lost."""

import csv
import random
from collections import Counter
from contextlib import ExitStack

import httpx2
import pytest

from rag_eval_pipeline.inputs.label_file import Reviewer, strongest
from rag_eval_pipeline.review.sheet import import_sheet, write_sheet
from rag_eval_pipeline_tests.support.reviews import Desk, serving

STEPS = 120


class Client:
    """As the page does it: it acts on cards that may be stale, and sends its changes later."""

    def __init__(self, name):
        self.name, self.cards, self.skipped = name, [], []
        self.done, self.undone, self.outbox = [], [], []

    def step(self, card, before, after):
        change = {"subject": card["subject"], "replaces": before and before["version"]}
        self.outbox.append((card["id"], change | {"mark": after}))
        card["mine"] = after

    def label(self, card, mark):
        self.done.append((card, card["mine"], mark))
        self.step(card, card["mine"], mark)

    def undo(self):
        if self.done:
            self.undone.append(self.done.pop())
            card, before, after = self.undone[-1]
            self.step(card, after, before)

    def redo(self):
        if self.undone:
            self.done.append(self.undone.pop())
            self.step(*self.done[-1])


class Sitting:
    """A real server for each name, and what each person must find in the file."""

    def __init__(self, desk, stack, http, names):
        self.desk, self.stack, self.http, self.names = desk, stack, http, names
        # By name and id: the label's version (None for a sheet's), and its grade.
        self.expected = {}
        self.seen = Counter()
        self.restart()

    def restart(self):
        self.stack.close()
        sessions = {name: self.stack.enter_context(self.desk.session(name)) for name in self.names}
        self.servers = {
            name: self.stack.enter_context(serving(session)) for name, session in sessions.items()
        }

    def post(self, client, path, body):
        reply = self.http.post(self.servers[client.name].url.replace("?", f"{path}?"), json=body)
        return reply.raise_for_status().json()

    def look(self, client):
        state = self.post(client, "state", {"skipped": client.skipped})
        opened = [self.post(client, "card", entry["subject"]) for entry in state["history"][:2]]
        client.cards = state["waiting"][:2] + opened
        for card in opened:
            if (known := self.expected.get((client.name, card["id"]))) and known[0] is None:
                self.expected[client.name, card["id"]] = card["mine"]["version"], known[1]

    def send(self, client, answer_is_lost):
        id_, change = client.outbox[0] if answer_is_lost else client.outbox.pop(0)
        mark, own = change["mark"], self.expected.get((client.name, id_))
        is_repeat = own and mark and own[0] == mark["version"]
        names_it = own is None or (own[0] is not None and own[0] == change["replaces"])
        in_the_way = self.post(client, "change", change)
        assert (in_the_way is None) == bool(is_repeat or names_it)
        self.seen["refused" if in_the_way else "saved" if mark else "removed"] += 1
        if names_it and not is_repeat:
            self.expected.pop((client.name, id_), None)
            if mark:
                self.expected[client.name, id_] = mark["version"], mark["grade"]
            if mark and not mark.get("at"):
                assert self.counting()[id_].by == client.name

    def counting(self):
        labels = self.desk.labels()
        return {
            id_: strongest(label for label in labels if label.id == id_)
            for id_ in {label.id for label in labels}
        }

    def take_in(self, sheet, grades):
        before = self.counting()
        import_sheet(self.servers["Ada"].session.run.pipeline, sheet, Reviewer("Ada"))
        assert before.items() <= self.counting().items()
        for id_, grade in grades.items():
            self.expected.setdefault(("Ada", id_), (None, grade))


def filled_sheet(session, path, chance):
    items = session.waiting([])[::2]
    write_sheet(items, session.queue.choices, path)
    grades = {item.subject.id: chance.randint(0, 1) for item in items}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"grade": n} for row, n in zip(rows, grades.values(), strict=True))
    return grades


@pytest.mark.parametrize(("seed", "second"), [(0, "Ada"), (1, "Ada"), (2, "Bo")])
def test_no_action_removes_a_label_that_it_does_not_name(project, repository, seed, second):
    desk, chance = Desk(project, repository, 6), random.Random(seed)
    desk.evaluate_both()
    clients, sheet = [Client("Ada"), Client(second)], project.root / "sheet.csv"
    with ExitStack() as stack, httpx2.Client(trust_env=False) as http:
        sitting = Sitting(desk, stack, http, {"Ada", second})
        grades = filled_sheet(sitting.servers["Ada"].session, sheet, chance)
        for client in clients:
            sitting.look(client)
        for number in range(STEPS):
            client = chance.choice(clients)
            card, mark = chance.choice(client.cards), {"version": str(number)}
            match chance.choice(["label"] * 4 + ["undo"] * 3 + ["redo", "skip", "look", "other"]):
                case "label":
                    client.label(card, mark | {"grade": chance.randint(0, 1)})
                case "undo":
                    client.undo()
                case "redo":
                    client.redo()
                case "skip":
                    client.skipped.append(card["id"])
                case "look":
                    sitting.look(client)
                case _:
                    sitting.take_in(sheet, grades)
            if number % 50 == 49:
                sitting.restart()
            while client.outbox and chance.random() < 0.7:
                sitting.send(client, answer_is_lost=chance.random() < 0.2)
            found = [((label.by, label.id), label.grade) for label in desk.labels()]
            assert sorted(found) == sorted((key, own[1]) for key, own in sitting.expected.items())
    assert all(sitting.seen[outcome] for outcome in ("saved", "removed", "refused"))
