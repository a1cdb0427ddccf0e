// One case: its row in the list, and what it opens to.
const OUTCOMES = {
  pass: ["pass"],
  fail: ["fail"],
  advisory: ["unscored", "advisory"],
  error: ["error"],
  not_applicable: ["unscored", "n/a"],
  "not scored": ["unscored", "unscored"],
};
const REMARKS = { unsupported: "Unsupported claims", missing: "Missing evidence" };
const LONGEST_QUESTION_IN_LIST = 220;
const caseLink = (one) => `#${new URLSearchParams({ case: one.id })}`;
const metricNamed = (name) => data.metrics.find((metric) => metric.name === name);
const sortedMetric = ({ sort }) => data.metrics.find(({ name }) => sort === `metric:${name}`)?.name;
const metricOfList = ({ gate, pattern }) => metricNamed(data.gates[gate] ?? data.patterns[pattern])?.name;
const aboutCase = (one) => [one.id, one.cause, one.tags?.join(", ")].filter(Boolean).join(" · ");

function shortQuestion(one) {
  const question = one.question || one.id;
  return question.length > LONGEST_QUESTION_IN_LIST ? `${question.slice(0, LONGEST_QUESTION_IN_LIST)}…` : question;
}

/** "worse", "better" or nothing, by the figures as they are shown. */
function directionOf(name, value, before) {
  if (before === null || figure(value) === figure(before)) return "";
  return value !== null && (value > before) === metricNamed(name).higher ? "better" : "worse";
}

function scoreTable(one) {
  const rows = data.metrics.filter(({ name }) => name in one.scores).map(({ name, higher, threshold }) => {
    const [value, before, outcome, note, remarks = {}] = one.scores[name];
    const direction = directionOf(name, value, before);
    return element("tr",
      element("th", { scope: "row" }, name),
      one.before && element("td.figure", figure(before)),
      element("td.figure", figure(value)),
      one.before && element(`td.${direction || "muted"}`, direction),
      one.alone && element("td.figure", figure(one.alone.scores[name])),
      element("td", badge(...OUTCOMES[outcome])),
      element("td.reason", element("bdi", note),
        outcome === "fail" && !note && threshold !== null && element("span.muted", `Passes at ${threshold} or ${higher ? "more" : "less"}.`),
        outcome === "advisory" && !note && element("span.muted", "It misses its threshold, but other metrics decide this case."),
        Object.entries(remarks).map(([kind, texts]) =>
          [element("h5", REMARKS[kind]), element("ul", texts.map((text) => element("li", text)))])));
  });
  const header = headerRow(
    element("th", "Metric"),
    one.before && element("th.figure", "Baseline"),
    element("th.figure", "This commit"),
    one.before && element("th", "Change"),
    one.alone && element("th.figure", "Without history"),
    element("th", "Result"),
    element("th.reason", "Reason"));
  return element("section", element("h4", "Scores"), table(header, rows));
}

function caseBody(one) {
  const rank = (side) => (side.rank ? `#${side.rank}` : "none");
  const facts = [
    one.cause && `Cause: ${one.cause}.`,
    one.brief && "This page has no room for its replies; report.json has them.",
    one.before && !one.brief && (one.before.cause ? `At the baseline: ${one.before.cause}.` : one.cause && "It did not fail at the baseline."),
    data.compared && !one.before && "The baseline was not asked this question.",
    one.expected && `First relevant result: ${one.before ? `${rank(one.before)} → ` : ""}${rank(one)}.`,
    one.latency && `Took ${count(one.latency)} ms.`,
  ];
  return element("div.case",
    element("div.lead", element("p", facts.filter(Boolean).join(" ")), element("a", { href: caseLink(one) }, "Link to this case")),
    one.error && element("p.remark.error", element("strong", "Error"), element("span", one.error)),
    !one.brief && [
      conversation(one),
      one.question.length > LONGEST_QUESTION_IN_LIST && element("section", element("h4", "Question"), element("p.text", one.question)),
      steps(one),
      answers(one),
      expectedDocuments(one),
      wantedPassages(one),
      returnedDocuments(one),
      citations(one),
    ],
    scoreTable(one));
}

/** The metric that the list is about. Else the one that decided the case, and the one that fell. */
function tellingMetrics(one, view) {
  const chosen = sortedMetric(view) ?? metricOfList(view) ?? ((view.change || view.sort === "gain") && one.moved);
  if (chosen) return [chosen];
  const first = (outcome) => [one.moved, ...Object.keys(one.scores)].find((name) => one.scores[name]?.[2] === outcome);
  const fell = one.change === "worse" && one.scores[one.moved][2] !== "advisory" && one.moved;
  return [...new Set([first("fail") ?? first("error") ?? (fell || first("pass")), fell])];
}

function tellingScores(one, view) {
  return element("span.figure", tellingMetrics(one, view).filter((name) => one.scores[name]).map((name) => {
    const [value, before] = one.scores[name];
    const tone = directionOf(name, value, before);
    return element("span.score", element("span.muted", name), " ", tone && `${figure(before)} → `,
      element(`span.${tone}`, tone && value === null ? "lost" : figure(value), tone && element("span.word", ` ${tone}`)));
  }));
}

/** Its body is built when it first opens. */
function caseRow(one, view) {
  const words = searchWords(view.q);
  const texts = [element("bdi", withWordsMarked(shortQuestion(one), words)), element("small", withWordsMarked(aboutCase(one), words))];
  const row = element("details", { "data-case": one.id },
    element("summary", badge(...OUTCOMES[one.result]), element("div", texts, whereFound(one, words)), tellingScores(one, view)));
  row.setOpen = (open) => {
    if (open && row.children.length === 1) row.append(caseBody(one));
    row.open = open;
  };
  row.addEventListener("toggle", () => row.setOpen(row.open));
  return row;
}
