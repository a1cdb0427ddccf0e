"""What the rules of history ask, in cases got wrong. It shares no code with the product.

Where the rules leave room, `floor` asks the least and `ceiling` allows the most.
"""

from dataclasses import dataclass, field

# Out of 20 cases, so a step is 10 points.
SIZE, STEP = 20, 2
NOTHING = 10 * SIZE


@dataclass
class Run:
    is_sound: bool
    is_strict: bool
    # How many cases the world got wrong on that day.
    drift: int


@dataclass
class Model:
    # By commit: how many cases it gets wrong, and the commits that its branch had been before it.
    wrong: dict = field(default_factory=dict)
    past: dict = field(default_factory=dict)
    runs: dict = field(default_factory=dict)
    accepted: set = field(default_factory=set)
    # A commit of a watched branch, to the commit of a change whose tree it has.
    twin: dict = field(default_factory=dict)

    def is_sound(self, sha):
        return sha in self.runs and all(run.is_sound for run in self.runs[sha])

    def _acceptances(self, sha):
        """The latest ones before the commit; its twin's counts too."""
        given = {one for one in self.past[sha] if one in self.accepted}
        given |= {one for one in (*self.past[sha], sha) if self.twin.get(one) in self.accepted}
        return [one for one in given if not any(one in self.past[other] for other in given)]

    def floor(self, sha):
        """A strict run must fail if it gets `STEP` more cases wrong than this."""
        earned = [one for one in self.past[sha] if self.is_sound(one)]
        floors = [
            min([self.wrong[last], *(self.wrong[one] for one in earned if last in self.past[one])])
            for last in self._acceptances(sha)
        ]
        return max(floors, default=min((self.wrong[one] for one in earned), default=NOTHING))

    def ceiling(self, sha):
        """A run may not fail if it gets no more cases wrong than this."""
        excused = set().union(*(self.past[last] for last in self._acceptances(sha)))
        counted = self.past[sha] - excused
        twins = (self.twin[one] for one in (*counted, sha) if one in self.twin)
        return min((self.wrong[one] for one in (*counted, *twins)), default=NOTHING)
