"""Runs real promptfoo beside our checks, and counts the tests on which the two differ.

    npm install promptfoo@0.121.20
    python -m benchmarks.promptfoo node_modules/.bin/promptfoo [--tests 3000] [--seed 0]

Both read the same files: the configurations in ../shared/inputs/promptfoo/echo, and generated
tests. promptfoo's `echo` provider answers, and our checks get the very answer that it recorded.
A test that we refuse to read, or cannot check, differs aloud. Any other difference is silent, and
makes this exit 1. `is-refusal` and the kinds that a model decides are ours by design, and left out.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml
from msgspec.structs import replace

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Reply

ECHO = Path(__file__).parents[2] / "shared/inputs/promptfoo/echo"
WORDS = ["a", "b", "A", "ab", "25", "7", "1.5", "２５", "天", "번호", "é", "İ", "ß", "😀", "_", "-"]
GAPS = ["", "", " ", " ", "\n", "\r\n", "\xa0", "\ufeff", "\x1c", ",", ".", '"', "{", "p{L}"]
ATOMS = [
    *[
        r"a",
        r"b",
        r"A",
        r"25",
        r"天",
        r"é",
        r"😀",
        r".",
        r"\d",
        r"\D",
        r"\w",
        r"\W",
        r"\s",
        r"\S",
        r"\.",
        r"\n",
        r"\u5929",
        r"\x41",
        r"\p{L}",
        r"\A",
        r"\Z",
        r"\-",
        r"[ab]",
        r"[^a]",
        r"[^]",
    ],
    *[
        r"[\d-]",
        r"[\w-.]",
        r"[^\W\d]",
        r"[a-c\s]",
        r"[^\S\n]",
        r"[[:alpha:]]",
        r"[a&&b]",
        r"(a|b)",
        r"(?:ab)",
        r"(a)?\1",
        r"{,2}",
        r"]",
    ],
]
EDGES = ["", "", "", "^", "$", r"\b", r"\B", "(?=a)", r"(?<!\d)", "|"]
REPEATS = ["", "", "", "+", "*", "?", "{2}", "{1,2}?"]
FORMATS = {
    "date": ["2026-02-28", "2026-02-30", "20260228"],
    "time": ["10:00:00Z", "10:00:00", "25:00:00Z", "10:00:00.5+01:00"],
    "date-time": ["2026-01-05T10:00:00Z", "2026-01-05 10:00:00+01", "2026-01-05T10:00:00"],
    "duration": ["P1D", "PT1H30M", "P", "P1DT", "P2W"],
    "email": ["a@b.co", "a@", "a@b", "a..b@c.de", "o'n+x@c.de"],
    "hostname": ["a.example", "-a.example", "a_b"],
    "ipv4": ["10.0.0.1", "10.0.0.256", "01.0.0.1"],
    "ipv6": ["::1", "1::2::3"],
    "uri": ["https://a.example/b?c=d#e", "not a uri", "/b", "mailto:a@b.co", "https://a.example/é"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000", "123e4567"],
}
SCHEMAS = [
    {"type": "string", "nullable": True},
    {"type": "integer", "exclusiveMinimum": 1},
    {"type": "array", "items": [{"type": "string"}], "additionalItems": False},
    {"type": "array", "prefixItems": [{"type": "string"}]},
    {"type": "object", "dependencies": {"a": ["b"]}},
    {"type": "string", "pattern": r"^\w\d*$", "maxLength": 2},
    {"type": "string", "pattern": r"^\p{L}+$"},
    {"enum": [1, "a", None]},
    {"const": True},
    {"if": {"type": "string"}, "then": {"minLength": 2}},
    {"type": "number", "minimun": 3},
]
VALUES = [None, True, 1, 1.0, 2, 2.5, "a", "é", "a１", "😀😀", ["a"], ["a", 1], [1], {"a": 1}, {}]
AROUND_JSON = [
    *("%s", "Here: %s.", "[%s]", "```json\n%s\n```", "{x} %s", "{ %s", "see [1] %s }"),
    *("{'v': 'a'}", '{"v": 1, // so\n "w": 2,}', '{"v": "a"', "{v: 1}", '{"v": "}"}', "[1]", "{:}"),
    *('{"v": "https://a.example"}', "{v: https://a.example}", "{it's: 1}", "{a: b: c}", "{v: 007}"),
]


def text(chance: random.Random, most: int = 5) -> str:
    parts = (chance.choice(WORDS) + chance.choice(GAPS) for _ in range(chance.randint(1, most)))
    return "".join(parts).replace("{{", "{")


def on_text(chance: random.Random) -> dict:
    word, some = chance.choice(WORDS), chance.sample(WORDS, 2)
    pattern = "".join(
        chance.choice(EDGES) + chance.choice(ATOMS) + chance.choice(REPEATS)
        for _ in range(chance.randint(1, 2))
    )
    kind, rest = chance.choice(
        [
            *[("regex", {"value": pattern + chance.choice(EDGES[:-1])})] * 6,
            (chance.choice(["contains", "icontains"]), {"value": chance.choice([word, 25, 1.5])}),
            (chance.choice(["starts-with", "equals"]), {"value": word}),
            (chance.choice(["contains-all", "icontains-any"]), {"value": some}),
            (
                chance.choice(["contains-any", "icontains-all"]),
                {"value": '{}, "{},"'.format(*some)},
            ),
            ("levenshtein", {"value": text(chance, 3), "threshold": chance.randint(0, 6)}),
            ("word-count", {"value": chance.choice([1, 2, {"min": 2}, {"min": 1, "max": 2}])}),
        ]
    )
    weight = {"weight": chance.choice([0, 0.1, 0.2, 2])} if chance.random() < 0.3 else {}
    return {"type": chance.choice(["", "not-"]) + kind, **rest, **weight}


def on_json(chance: random.Random) -> tuple[str, dict]:
    name = chance.choice(list(FORMATS))
    schema, value = chance.choice(
        [
            (chance.choice(SCHEMAS), chance.choice(VALUES)),
            ({"type": "string", "format": name}, chance.choice(FORMATS[name])),
        ]
    )
    kind = chance.choice(["is-json", "contains-json", "contains-json", "equals"])
    whole = {"type": "object", "required": ["v"], "properties": {"v": schema}}
    given = (
        {"v": chance.choice(VALUES)} if kind == "equals" else chance.choice([whole] * 3 + [None])
    )
    around = chance.choice(
        AROUND_JSON if kind == "contains-json" else AROUND_JSON[:1] * 5 + [".%s"]
    )
    answer = around.replace("%s", json.dumps({"v": value}, ensure_ascii=False))
    assertion = {"type": chance.choice(["", "not-"]) + kind} | ({"value": given} if given else {})
    return answer, assertion


def generated(chance: random.Random) -> dict:
    def threshold() -> dict:
        return chance.choice([{}, {"threshold": chance.choice([0, 0.3, 0.5, 0.75, 1])}])

    answer, draw = text(chance), chance.random()
    if draw < 0.35:
        answer, assertion = on_json(chance)
        return {"vars": {"question": answer}, "assert": [assertion]}
    if draw < 0.8:
        return {"vars": {"question": answer}, "assert": [on_text(chance)]}
    inner = {"type": "assert-set", "assert": [on_text(chance) for _ in range(3)], **threshold()}
    inner |= chance.choice([{}, {"weight": 3}, {"weight": 0}])
    return {"vars": {"question": answer}, "assert": [inner, on_text(chance)], **threshold()}


def theirs(program: str, config: Path, scratch: Path) -> list[tuple[str, bool]]:
    """Each test's answer and whether it passed, in the order of the tests."""
    quiet = {f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING")}
    output = scratch / "results.json"
    output.unlink(missing_ok=True)
    subprocess.run(
        [program, "eval", "-c", config, "-o", output, "--no-cache", "--no-table"],
        env=os.environ | quiet | {"PROMPTFOO_CONFIG_DIR": str(scratch)},
        capture_output=True,
    )
    results = sorted(
        json.loads(output.read_text())["results"]["results"], key=lambda r: r["testIdx"]
    )
    return [
        ((r.get("response") or {}).get("output", r["vars"]["question"]), r["success"])
        for r in results
    ]


def ours(config: Path, answers: list[str]) -> list[bool | None]:
    """Whether each test passes; None where we say that we cannot tell."""
    try:
        golden = read_cases(CasesOptions(source=str(config)), Path())
    except InputError:
        golden = None
    if golden is None or golden.unrun:
        return [None] * len(answers)
    trials = [
        Trial(replace(case, checks=case.assertions), Reply(answer))
        for case, answer in zip(golden.cases, answers, strict=True)
    ]
    measured = make_metric("checks").measure(trials, ScoringContext())
    # A test whose assertions have no weight has no check, and so fails no run.
    return [None if found.status == "error" else found.value != 0 for found in measured]


def count(counts: Counter, passed: bool, our: bool | None, about: object) -> None:
    if our is None:
        counts["aloud, where promptfoo passes" if passed else "aloud, where it does not"] += 1
    else:
        counts["silent" if our != passed else "pass in both" if our else "fail in both"] += 1
    if our is (not passed):
        print(f"promptfoo {'passes' if passed else 'fails'}: {about!r}")


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("program")
    parser.add_argument("--tests", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    chance, written, made = random.Random(flags.seed), Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for config in sorted(ECHO.glob("*.yaml")):
            answers, passes = zip(*theirs(flags.program, config, scratch), strict=True)
            for answer, passed, our in zip(answers, passes, ours(config, answers), strict=True):
                count(written, passed, our, (config.name, answer))
        tests, config = [generated(chance) for _ in range(flags.tests)], scratch / "tests.yaml"
        head = {"prompts": ["{{question}}"], "providers": ["echo"]}
        config.write_text(yaml.safe_dump(head | {"tests": tests}))
        for test, (answer, passed) in zip(
            tests, theirs(flags.program, config, scratch), strict=True
        ):
            # One at a time, since a test that we refuse would stop the whole file.
            config.write_text(yaml.safe_dump(head | {"tests": [test]}))
            count(made, passed, ours(config, [answer])[0], (answer, test))
    print(f"{written.total()} written tests: {dict(written)}")
    print(f"{made.total()} generated tests: {dict(made)}")
    return int(bool(written["silent"] or made["silent"] or not written))


if __name__ == "__main__":
    sys.exit(main())
