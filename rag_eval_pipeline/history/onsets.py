"""Where a drop began: at the commit that fails, or at an earlier one that it inherits from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.history.bars import Bar
from rag_eval_pipeline.history.levels import Meeting, Recorded, drift_seen
from rag_eval_pipeline.history.reading import Bearings, History, Replay
from rag_eval_pipeline.history.standings import Row
from rag_eval_pipeline.store.ledger import Failure, Onset


def onset_of(history: History, sha: str) -> Onset | None:
    """Where a failed commit's drop began. Of several gates, the one that began last counts."""
    onsets = onsets_of(history, sha).values()
    return max(onsets, key=lambda onset: onset.since == sha, default=None)


def onsets_of(history: History, sha: str) -> dict[str, Onset]:
    """For each gate that the commit failed, where its drop began."""
    standing = history.standings[sha]
    if not standing.failed or standing.decisive is None:
        return {}
    record, entry = standing.record(standing.decisive), standing.decisive
    row, replay = history.rows.get(sha, (Row(standing, Bar()), None))
    is_current = entry.key not in row.decisions and record.previous == row.bar.previous
    if record.level and (replay is None or is_current):
        return {name: failure.onset for name, failure in record.failures.items() if failure.onset}
    if replay is None:
        return {}
    trail, run = _Trail(history, replay, row.bar.previous), history.runs.of(entry)
    failures = row.failures or {"": Failure(None, None)}
    return {name: trail.onset(sha, run, name, failure) for name, failure in failures.items()}


def onsets_of_new_run(
    history: History, bearings: Bearings, run: Recorded, failures: Mapping[str, Failure]
) -> dict[str, Onset]:
    """As `onsets_of`, for a run that is not yet in the ledger."""
    replay, previous = bearings.replay, bearings.bar.previous
    if bearings.place.role == "branch":
        # A change's own earlier commits are in no watched branch's replay.
        commit = Commit.of_key(run.commit)
        line = [commit.sha or ""] * commit.dirty + history.ancestors(commit.sha or "")
        own = takewhile(lambda sha: sha not in replay.before, line)
        replay = replace(replay, rows=dict(replay.rows))
        for sha in reversed(list(own)):
            if (standing := history.standings.get(sha)) and standing.usable:
                start = standing.record(standing.shown).baseline or bearings.place.start
                replay.rows[sha], previous = Row(standing, Bar(start, previous)), sha
    trail = _Trail(history, replay, previous)
    return {name: trail.onset(run.commit, run, name, failure) for name, failure in failures.items()}


@dataclass(frozen=True)
class _Trail:
    """The evaluated commits before a failed one. `previous` is the nearest."""

    history: History
    replay: Replay
    previous: str | None

    def onset(self, sha: str, run: Recorded | None, gate: str, failure: Failure) -> Onset:
        """Walks back from `sha` until it meets a commit that `sha` is worse than."""
        since, previous, rows = sha, self.previous, self.replay.rows
        while previous and previous != failure.against and (row := rows.get(previous)):
            earlier = self.history.runs.of(row.standing.decisive)
            shares = row.standing.failed and (gate in row.failures or not (row.failures and gate))
            known = row.standing.record(row.standing.shown)
            held_to = (row.bar.baseline or known.baseline, *row.bar.others)
            if failure.against and failure.against not in held_to:
                previous = failure.against
                break
            metric = failure.metric or ""
            if run and earlier and metric in run.level.columns and metric in earlier.level.columns:
                if not _is_no_worse(run, earlier, gate, metric, shares):
                    break
            elif not shares:
                break
            since, previous = previous, row.bar.previous
            if run and earlier and run.level == earlier.level and known.previous == previous:
                recorded = known.failures.get(gate)
                if recorded and recorded.onset and recorded.against == failure.against:
                    return recorded.onset
        return Onset(since, self._unevaluated_before(since, previous, failure.against))

    def _unevaluated_before(self, sha: str, previous: str | None, against: str | None) -> int:
        """How many of the commit's first parents may have brought its drop instead."""
        line = self.history.ancestors(sha)
        for place, ancestor in enumerate(line):
            if ancestor in (previous, against) or ancestor in self.replay.rows:
                return place
        # The commit that it lost to was merged in or pushed over. Count those that came after it.
        bars = (self.replay.before.get(ancestor, Bar()) for ancestor in line)
        return sum(against in (bar.baseline, *bar.others) for bar in bars) if against else 0


def _is_no_worse(run: Recorded, earlier: Recorded, gate: str, metric: str, shares: bool) -> bool:
    """An earlier commit that did not fail takes the blame only if the run lost nothing since."""
    if run.level == earlier.level:
        return True
    meeting = Meeting(run, [earlier])
    side = meeting.side(earlier, drift_seen(run, earlier))
    pairs = meeting.pairing(side).pairs(meeting.metrics[metric])
    if not pairs.ids:
        return shares
    if not pairs.worse:
        return shares or not pairs.better
    own = next((held for held in run.level.gates if held.name == gate), None)
    if own is None or (own.limits.get("max_worse") == 0 and not own.confirms):
        return False
    return shares and not meeting.is_worse(side, metric, own.confirms)
