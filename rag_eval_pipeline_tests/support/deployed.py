"""A deployed service over a real socket, whose wrong cases a test sets commit by commit."""

from collections import Counter

from rag_eval_pipeline_tests.support.histories import History


class Deployed:
    """The suite has only cases and a target, unless a test gives more."""

    def __init__(self, project, repository, service, size=40, **suite):
        self.project, self.repository, self.service = project, repository, service
        self.wrong, self.asked, self.changes = set(), Counter(), 0
        self.target = {"type": "http", "url": service.url, "body": {"q": "{question}"}}
        service.respond = self.respond
        History(project, repository, size)
        self.configure(**suite)

    def configure(self, **suite):
        self.project.configure(**{"corpus": None, "target": self.target} | suite)

    def respond(self, call):
        number = int(call.body["q"].split()[1][:-1])
        self.asked[number] += 1
        return self.reply(number)

    def reply(self, number):
        return {"sources": ["other" if number in self.wrong else f"d{number}"]}

    def commit(self, wrong=()):
        """Each commit has a tree of its own."""
        self.wrong, self.changes = set(wrong), self.changes + 1
        return self.repository.commit({f"change{self.changes}": "x"}, f"Change {self.changes}")

    def evaluate(self, wrong=(), *flags, **variables):
        return self.commit(wrong), self.project.run(*flags, **variables)

    def git(self, *arguments):
        return self.repository.git(*arguments)

    def rows(self, *flags):
        return self.project.rag_eval("history", *flags).suite["commits"]


def failed(finished):
    """The first gate that failed."""
    return next(gate for gate in finished.suite["gates"] if gate["verdict"] == "fail")
