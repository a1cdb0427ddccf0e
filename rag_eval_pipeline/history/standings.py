"""Each commit's standing as history now has it, whatever the order in which the runs were made."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rag_eval_pipeline.history.bars import Bar
from rag_eval_pipeline.history.levels import Level, Meeting, Recorded, drift_seen
from rag_eval_pipeline.store.ledger import Entry, Failure, Record, Role, Standing, State
from rag_eval_pipeline.store.older_entries import gains_by_means
from rag_eval_pipeline.verdict.comparison import Side
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.gates import worst
from rag_eval_pipeline.verdict.levels import combined, gains_over


@dataclass(frozen=True)
class Row:
    """One evaluated commit of a watched branch."""

    # Its entries, each with the state that it has now.
    standing: Standing
    # What it is held to.
    bar: Bar
    # By metric, the earlier commits that it is really better than.
    gained: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # For the runs that were held to other commits than `bar`: how they fare against that.
    decisions: Mapping[str, Decision] = field(default_factory=dict)

    @property
    def failures(self) -> dict[str, Failure]:
        """By gate, the failures of the run that counts."""
        entry = self.standing.decisive
        if entry is None or entry.state != "fail":
            return {}
        recorded = self.standing.record(entry).failures
        if (decision := self.decisions.get(entry.key)) is None:
            return dict(recorded)
        failed = (gate for gate in decision.gates if gate.stops_the_run and gate.verdict == "fail")
        derived = {gate.name: Failure(gate.metric, gate.against) for gate in failed}
        return derived | {
            name: failure
            for name, failure in recorded.items()
            if not derived or failure.against is None
        }


class Runs:
    """The ledger's runs with their levels. A level is read only where two runs have to meet."""

    def __init__(
        self,
        recorded: Mapping[str, Standing],
        read: Callable[[str], Level | None],
        ancestors: Callable[[str], Sequence[str]],
    ) -> None:
        self.recorded = recorded
        self._read = read
        self._ancestors = ancestors

    def of(self, entry: Entry | None) -> Recorded | None:
        record = self.recorded[entry.commit].record(entry) if entry else None
        level = self._read(record.level) if record and record.level else None
        return (
            Recorded(entry.commit, level, record.steadiness) if entry and record and level else None
        )

    def is_known(self, sha: str) -> bool:
        """Whether the commit has reached a level, in a run of its own or as another's baseline."""
        return self.recorded.get(sha, Standing()).usable or sha in self._asked

    @cached_property
    def _asked(self) -> dict[str, Record]:
        """The commits that were asked as a baseline, each with the record of the run that asked."""
        records = (own.record(entry) for own in self.recorded.values() for entry in own.verdicts)
        return {
            record.baseline: record
            for record in records
            if record.baseline and record.baseline_level
        }

    def earned(self, sha: str) -> Recorded | None:
        """The run whose level stands for the commit: the accepted one, or else its best."""
        standing = self.recorded.get(sha, Standing())
        entries, asked = standing.earned or standing.verdicts, self._asked.get(sha)
        if standing.acceptance:
            attempt = standing.record(standing.acceptance).attempt
            entries = [run for run in standing.verdicts if standing.record(run).attempt == attempt]
        runs = list(filter(None, map(self.of, reversed(entries))))
        if asked and not standing.acceptance and (level := self._read(asked.baseline_level)):
            runs.append(Recorded(sha, level, asked.steadiness))
        alike = (run for run in runs if run.level.cases == runs[0].level.cases)
        return max(alike, key=lambda run: run.level.total, default=None)

    def row(self, sha: str, bar: Bar) -> Row:
        standing = self.recorded[sha]
        if standing.acceptance or not bar.marks:
            return Row(standing, bar)
        states, decisions, gains = {}, {}, {}
        for entry in standing.verdicts:
            gains[entry.key] = self._recorded_gains(entry, standing.record(entry), bar)
        for entry, decision in self._decided_anew(standing, bar):
            record = standing.record(entry)
            if state := self._state(entry, record, bar, decision):
                states[entry.key], decisions[entry.key] = state, decision
            if not self._was_held_to(record, [anchor.commit for anchor in bar.anchors]):
                gains[entry.key] |= gains_over(decision, _anchored(decision, bar))
        entries = (
            replace(entry, state=states.get(entry.key, entry.state)) for entry in standing.entries
        )
        standing = replace(standing, entries=tuple(entries)) if states else standing
        gained: dict[str, list[str]] = {}
        for entry in standing.earned:
            for metric, beaten in gains[entry.key].items():
                gained.setdefault(metric, []).extend(beaten)
        return Row(standing, bar, gained, decisions)

    def asked_start(self, row: Row) -> dict[str, list[str]]:
        """Where a failed change's start was only asked: that commit, with the failed metrics.

        It may hold a gain that no run has seen and no later commit keeps, so it joins the bar.
        """
        entry = row.standing.shown
        start = row.standing.record(entry).baseline or ""
        is_only_asked = start in self._asked and not self.recorded.get(start, Standing()).usable
        if not is_only_asked or entry.role != "branch":
            return {}
        if not self._stands(Failure(None, start), row.bar, entry.commit):
            return {}
        return {start: [failure.metric for failure in row.failures.values() if failure.metric]}

    def _decided_anew(self, standing: Standing, bar: Bar) -> Iterator[tuple[Entry, Decision]]:
        """How the runs that were held to other commits than `bar` fare against it."""
        outdated = [
            entry
            for entry in standing.verdicts
            if self._is_out_of_date(standing.record(entry), bar, entry.commit)
        ]
        if len(outdated) < len(standing.verdicts):
            # A run has met the bar itself, as after a merge queue. An older pass adds nothing.
            outdated = [entry for entry in outdated if entry.state == "fail"]
        for entry in outdated:
            if (run := self.of(entry)) and (decision := self._decide(run, bar)):
                yield entry, decision

    def _recorded_gains(self, entry: Entry, record: Record, bar: Bar) -> dict[str, list[str]]:
        """A gain over the baseline alone may be a mere recovery. But a change met no anchor."""
        if not record.level:
            return self._older_gains(record, bar)
        return {
            metric: [
                sha
                for sha in beaten
                if entry.role == "branch"
                or sha != bar.baseline
                or any(anchor.commit == sha and anchor.holds([metric]) for anchor in bar.anchors)
            ]
            for metric, beaten in record.gained.items()
        }

    def _older_gains(self, record: Record, bar: Bar) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for anchor in (anchor for anchor in bar.anchors if anchor.commit in self.recorded):
            theirs = self.recorded[anchor.commit]
            earlier = theirs.record((theirs.earned or [theirs.shown])[0])
            for metric in anchor.holds(gains_by_means(record, earlier)):
                found.setdefault(metric, []).append(anchor.commit)
        return found

    @staticmethod
    def _was_held_to(record: Record, commits: Sequence[str | None]) -> bool:
        held = {record.baseline, *(record.terms.anchors if record.terms else ())}
        return held.issuperset(filter(None, commits))

    def _is_out_of_date(self, record: Record, bar: Bar, sha: str) -> bool:
        is_complete = self._was_held_to(record, [bar.baseline, *bar.others])
        return not is_complete or not all(
            self._stands(failure, bar, sha) for failure in record.failures.values()
        )

    def _stands(self, failure: Failure, bar: Bar, sha: str) -> bool:
        """Whether the commit that a run lost to is still one that it is held to.

        A commit without a run, as a change's start can be, counts until a later one is accepted.
        """
        against = failure.against
        if self.recorded.get(against or "", Standing()).usable:
            return against in (sha, bar.baseline, bar.previous, *bar.others)
        return not (against and bar.accepted and against in self._ancestors(bar.accepted))

    def _decide(self, run: Recorded, bar: Bar) -> Decision | None:
        earlier = {
            sha: best for sha in (bar.baseline, *bar.others) if sha and (best := self.earned(sha))
        }
        meeting = Meeting(run, earlier.values())
        filling = [sha for _, sha in bar.golden_sets if sha in earlier]
        apart = {
            sha: drift_seen(run, best, *self._saw_drift_after(sha, bar))
            for sha, best in earlier.items()
        }

        def side(sha: str, *filling: str) -> Side:
            """`filling` stand in for the cases that it lacks, but not for those that drifted."""
            own = (meeting.side(earlier[at], apart[sha] | apart[at]) for at in (sha, *filling))
            return combined(*own)

        anchors = [
            replace(side(anchor.commit, *filling), holds=anchor.holds(meeting.metrics))
            for anchor in bar.anchors
            if anchor.commit in earlier
        ]
        if bar.baseline in earlier:
            others = [anchor for anchor in anchors if anchor.name != bar.baseline or anchor.origins]
            return meeting.decide(side(bar.baseline), others)
        return meeting.decide(replace(anchors[0], holds=None), anchors[1:]) if anchors else None

    def _saw_drift_after(self, sha: str, bar: Bar) -> Iterator[Recorded]:
        later = (self.recorded[commit] for held, commit in bar.saw_drift if held == sha)
        return filter(None, (self.of(entry) for standing in later for entry in standing.verdicts))

    def _state(self, entry: Entry, record: Record, bar: Bar, decision: Decision) -> State | None:
        """The run's state against `bar`, or None if the recorded state holds.

        The run knew more than its level tells, so only a clear result replaces the recorded one.
        """
        blocking = [gate for gate in decision.gates if gate.blocking and gate.verdict != "error"]
        is_new = (gate for gate in blocking if not self._was_held_to(record, [gate.against]))
        derived, unseen = (worst(gate.verdict for gate in own) for own in (blocking, is_new))
        failures = record.failures.values()
        if not blocking or any(self._stands(failure, bar, entry.commit) for failure in failures):
            return None
        if entry.state == "fail":
            was_excused = bar.accepted and not self._was_held_to(record, [bar.accepted])
            is_tested = {gate.name for gate in blocking}.issuperset(record.failures)
            return derived if was_excused or (is_tested and derived != "inconclusive") else None
        if record.baseline is None:
            return derived
        # A change to a red branch answered only for its own drop.
        return unseen if unseen == "fail" or (bar.is_red and unseen == "inconclusive") else None


def _anchored(decision: Decision, bar: Bar) -> Iterator[tuple[str, set[str]]]:
    names = [metric.name for metric in decision.yardstick.metrics]
    return ((anchor.commit, anchor.holds(names)) for anchor in bar.anchors)


def overturned(standing: Standing, state: State, role: Role, new: Record) -> list[Entry]:
    """The commit's failures that a new run shows to be wrong.

    It must have the same gates, cases and system, and something new to go on: replies with which
    it passes, or a history that has been filled in since.
    """
    if state not in ("pass", "inconclusive") or new.terms is None:
        return []
    found = []
    for failure in standing.failures:
        old = standing.record(failure)
        if role not in (failure.role, "main") or (old.baseline and not new.baseline):
            continue
        same_terms = old.terms is None or (
            all(gate in new.terms.gates for gate in old.terms.gates)
            and (old.terms.cases, old.terms.scoring, old.terms.system)
            == (new.terms.cases, new.terms.scoring, new.terms.system)
        )
        new_replies = state == "pass" and new.attempt != old.attempt
        new_history = new.baseline != old.baseline or (
            old.terms is not None and set(old.terms.anchors) != set(new.terms.anchors)
        )
        if same_terms and (new_replies or new_history):
            found.append(failure)
    return found
