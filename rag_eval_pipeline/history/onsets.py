"""Where a drop began: at the commit that fails, or at an earlier one that it inherits from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.history.bars import ANY, Bar, Mark
from rag_eval_pipeline.history.levels import Meeting, Recorded, drift_seen
from rag_eval_pipeline.history.reading import Bearings, History, Replay
from rag_eval_pipeline.history.standings import Row
from rag_eval_pipeline.store.ledger import Failure, Onset, Standing


def onset_of(history: History, sha: str) -> Onset | None:
    """Where a failed commit's drop began. Of several gates, the one that began last counts."""
    onsets = onsets_of(history, sha).values()
    return max(onsets, key=lambda onset: onset.since == sha, default=None)


def onsets_of(history: History, sha: str) -> dict[str, Onset]:
    """For each gate that the commit failed, where its drop began."""
    if sha in history.rows and history.standings[sha].failed:
        return _Trail(history, history.rows[sha][1]).traced().get(sha, {})
    return _recorded(history.standings[sha])


def onsets_of_new_run(
    history: History, bearings: Bearings, run: Recorded, failures: Mapping[str, Failure]
) -> dict[str, Onset]:
    """As `onsets_of`, for a run that is not yet in the ledger."""
    replay, previous = bearings.replay, bearings.bar.previous
    _Trail(history, replay).traced()
    if bearings.place.role == "branch":
        # A change's own earlier commits are in no watched branch's replay.
        commit = Commit.of_key(run.commit)
        line = [commit.sha or ""] * commit.dirty + history.ancestors(commit.sha or "")
        own = takewhile(lambda sha: sha not in replay.before, line)
        # Unless the change has merged its branch since, they had the same start as this run.
        lost_to = (failure.against for failure in failures.values() if bearings.place.start in line)
        marks = frozenset(Mark(sha, ANY) for sha in lost_to if sha)
        replay = replace(replay, rows=dict(replay.rows))
        for sha in reversed(list(own)):
            if (standing := history.standings.get(sha)) and standing.usable:
                replay.rows[sha], previous = Row(standing, Bar(previous=previous, marks=marks)), sha
    return _Trail(history, replay).onsets(run.commit, run, failures, previous)


def _recorded(standing: Standing) -> dict[str, Onset]:
    failures = standing.record(standing.shown).failures if standing.failed else {}
    return {name: failure.onset for name, failure in failures.items() if failure.onset}


@dataclass(frozen=True)
class _Trail:
    """The evaluated commits of one branch."""

    history: History
    replay: Replay

    def traced(self) -> Mapping[str, dict[str, Onset]]:
        """The onsets of every failed commit. Each builds on those before it, so oldest first."""
        rows, found = self.replay.rows, self.replay.onsets
        for sha, row in () if found else rows.items():
            if not row.standing.failed:
                continue
            entry, previous = row.standing.shown, row.bar.previous
            record, found[sha] = row.standing.record(entry), _recorded(row.standing)
            # What the run said holds if it saw the same commit before it, with the same onsets.
            then = _recorded(self.history.listing.standings[previous]) if previous else {}
            saw_the_same = record.previous == previous and found.get(previous or "", {}) == then
            if not (saw_the_same and record.level) or entry.key in row.decisions:
                failures = row.failures or {"": Failure(None, None)}
                found[sha] = self.onsets(sha, self.history.runs.of(entry), failures, previous)
        return found

    def onsets(
        self, sha: str, run: Recorded | None, failures: Mapping[str, Failure], previous: str | None
    ) -> dict[str, Onset]:
        """`previous` is the nearest evaluated commit before `sha`."""
        return {
            gate: self._onset(sha, run, gate, failure, previous)
            for gate, failure in failures.items()
        }

    def _onset(
        self, sha: str, run: Recorded | None, gate: str, failure: Failure, previous: str | None
    ) -> Onset:
        """Walks back from `sha` until it meets a commit that `sha` is worse than."""
        since, rows = sha, self.replay.rows
        while previous and previous != failure.against and (row := rows.get(previous)):
            earlier, failed = self.history.runs.of(row.standing.decisive), row.failures
            shares = row.standing.failed and (gate in failed or not (failed and gate))
            baselines = row.bar.baseline, row.standing.record(row.standing.shown).baseline
            if failure.against and failure.against not in (*baselines, *row.bar.others):
                previous = failure.against
                break
            metric = failure.metric or ""
            if run and earlier and metric in run.level.columns and metric in earlier.level.columns:
                if not _is_no_worse(run, earlier, gate, metric, shares):
                    break
            elif not shares:
                break
            # What is no worse than that commit is no worse than those that it inherits from.
            known = self.replay.onsets.get(previous, {}).get(gate)
            is_alike = gate not in failed or failed[gate].against == failure.against
            since = known.since if known and is_alike and known.since in rows else previous
            previous = rows[since].bar.previous
        return Onset(since, self._unevaluated_before(since, previous, failure.against))

    def _unevaluated_before(self, sha: str, previous: str | None, against: str | None) -> int:
        """How many of the commit's first parents may have brought its drop instead."""
        bars = []
        for place, ancestor in enumerate(self.history.ancestors(sha)):
            if ancestor in (previous, against) or ancestor in self.replay.rows:
                return place
            bars.append(self.replay.before.get(ancestor, Bar()))
        # The commit that it lost to was merged in or pushed over. Count those that came after it.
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
