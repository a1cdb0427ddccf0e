// Draws the parts of the page. Users' text reaches it only as text nodes.
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const KINDS = {
  result: { tab: "Results", heading: "Search result", task: "Does this help to answer the question?" },
  answer: { tab: "Answers", heading: "Answer", task: "Is this answer correct?" },
  question: { tab: "Questions", heading: "The system's answer", task: "What is the right answer to this question?" },
};
const VERDICTS = { pass: "passes", fail: "fails", inconclusive: "cannot tell", error: "could not be evaluated" };
const SHORT = 100;

/** An element from "tag.class", optional properties, and children; empty ones are left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity).filter(Boolean)) {
    if (child instanceof Node) node.append(child);
    else if (typeof child === "object") Object.assign(node, child);
    else node.append(String(child).replace(UNPRINTABLE, " "));
  }
  return node;
}

export const count = (number) => number.toLocaleString("en-US");
export const remark = (kind, title, text) => element(`p.remark.${kind}`, element("strong", title), element("span", text));
const badge = (verdict, text = verdict) => element(`span.badge.${verdict}`, text);
const text = (content) => element("p.text", { dir: "auto" }, content);
const section = (heading, ...content) => [element("h2", heading), content];

export const short = (words) => (words.length > SHORT ? `${[...words].slice(0, SHORT).join("")}…` : words);

/** A command has a `name` and what to `run`. It may have a `key`, and be `disabled` or `pressed`. */
function button({ key, name, run, disabled, pressed }) {
  const properties = { type: "button", onclick: run, disabled, ariaKeyShortcuts: key, ariaPressed: pressed ? "true" : null };
  return element("button", properties, key && element("kbd", key), name);
}

/** What a label says. For a question, that is the right answer where it has one. */
function gradeName(kind, { grade, answer }, choices) {
  if (kind === "question" && answer) return `“${short(answer)}”`;
  return choices[kind].find((choice) => choice.grade === grade)?.name ?? `Grade ${grade}`;
}

export function nameOf({ card, skip, after }, choices) {
  return skip ? "Skip" : after ? gradeName(card.subject.kind, after, choices) : "Remove my label";
}

export function refusal(refused, choices, insist, dismiss) {
  const { change: { subject, mark }, question, inTheWay, reason } = refused;
  const name = (label) => gradeName(subject.kind, label, choices);
  const lost = mark ? `${name(mark)} was not saved` : "Nothing was removed";
  const why = inTheWay ? `you have labelled it ${name(inTheWay)} in another tab or a sheet` : reason;
  const buttons = [
    inTheWay && { name: mark ? "Use this one instead" : "Remove that label", run: () => insist(refused) },
    { name: inTheWay ? "Keep that label" : "Dismiss", run: () => dismiss(refused) },
  ];
  const about = [`“${question}”`, subject.document].filter(Boolean).join(", ");
  return element("div.remark.fail.refusal", element("span", element("strong", lost), ` for ${about}: ${why}.`), buttons.filter(Boolean).map(button));
}

export function kindTabs(counts, chosen, choose) {
  const kinds = Object.keys(KINDS).filter((kind) => counts[kind].open || counts[kind].done || kind === chosen);
  const tab = (kind, name, open) =>
    element(
      "button",
      { type: "button", ariaPressed: String(kind === chosen), onclick: () => choose(kind) },
      name,
      element("span.muted", `${count(open)} left`),
    );
  const all = kinds.reduce((sum, kind) => sum + counts[kind].open, 0);
  const single = kinds.map((kind) => tab(kind, KINDS[kind].tab, counts[kind].open));
  return [tab(undefined, "Most useful first", all), ...(kinds.length > 1 || chosen ? single : [])];
}

export function cardBody({ subject: { kind, document: id }, shown, again, given }, choices) {
  const { history = [], references = [], texts = [], found = [] } = shown;
  const passages = texts.some((one) => one.trim()) ? texts.map(text) : element("p.text.muted", shown.gone ? "Its text is not among these replies." : "No answer was given.");
  const heading = [KINDS[kind].heading, id && ` · ${id}`];
  return element(
    "div.body",
    { tabIndex: -1 },
    again && remark("note", "Shown again", again),
    given && remark("accepted", "Labelled", `${gradeName(kind, given, choices)}, by ${given.by}. A new grade takes its place.`),
    history.length && section("Earlier in the conversation", history.map((turn) => element("div.earlier", text(`${turn.question}\n${turn.answer ?? ""}`)))),
    section("Question", element("h1", { dir: "auto" }, shown.question)),
    references.length && section(shown.drafted ? "Reference answer (written by a machine, so it may be wrong)" : "Reference answer", references.map(text)),
    shown.rejected && section("A user voted this reply down", element("div.earlier", text(shown.rejected))),
    (texts.length || kind !== "question") && section(heading, element("div.judged", shown.title && element("h3", { dir: "auto" }, shown.title), passages)),
    found.length && section("What the search found", found.map(text)),
    shown.document && element("details", element("summary", "The whole document"), text(shown.document)),
  );
}

export function cardKeys(kind, grades, tools, hint, box) {
  return element(
    "div.keys",
    hint && remark("accepted", hint.given ? `The model says: ${hint.verdict}` : hint.verdict, hint.reason),
    element("p", KINDS[kind].task, box && element("span.aside.for-keys", "Type it. For any other key, press Esc first.")),
    box,
    element("div.grades", grades.map(button)),
    element("div.tools", tools.map(button)),
  );
}

export function answerBox(draft, edited) {
  const oninput = ({ target }) => {
    target.dataset.edited = "yes";
    edited(target.value);
  };
  return element("textarea", { value: draft, dir: "auto", ariaLabel: "The right answer", oninput });
}

export function finished(heading, advice, tools) {
  return element("div.body.finished", element("h1", heading), element("p.muted", advice), element("div.tools", tools.map(button)));
}

/** Nothing is called settled until the verdict has seen every label. */
export function prospect({ verdict, settled, prospect: words }, behind) {
  if (behind) return [badge(verdict), element("span.muted", "Taking in your last labels…")];
  return [badge(verdict), element(settled ? "strong" : "span", words, settled && " You can stop.")];
}

export function outlookView({ outlook, began, counts }) {
  const done = Object.values(counts).reduce((sum, kind) => sum + kind.done, 0);
  const position = (when, gate) => gate && [element("dt", when), element(`dd.${gate.verdict}`, element("strong", VERDICTS[gate.verdict]), gate.level && `, ${gate.level}`)];
  const line = (gate) =>
    element(
      "li",
      element("div", gate.name),
      element("small", gate.meaning, !gate.blocking && " It does not block."),
      element("dl", position("At the start", began.gates.find(({ name }) => name === gate.name)), position("Now", gate)),
      element("p.prospect", gate.prospect),
      // Such a verdict is not explained by its figure.
      !["pass", "fail"].includes(gate.verdict) && element("small", gate.message),
    );
  return [
    element("h2", "Verdict", badge(outlook.verdict)),
    element("small", `With ${count(done)} label${done === 1 ? "" : "s"}. At the start: ${began.verdict}.`),
    element(
      "ul",
      outlook.errors.map((error) => element("li.worse", error)),
      outlook.gates.map(line),
      !outlook.gates.length && !outlook.errors.length && element("li.muted", "The suite has no gate, so nothing can fail."),
      outlook.sample && element("li", element("div", "Corrected mean"), element("small", outlook.corrected), element("p", outlook.sample)),
    ),
  ];
}

export function historyView({ history, older, choices, reviewer }, open, more) {
  const row = ({ subject, question, about, given }) => {
    const lines = [question, subject.kind !== "question" && about].filter(Boolean);
    const by = given.by !== reviewer && element("span.muted", ` by ${given.by}`);
    const properties = { type: "button", value: JSON.stringify(subject), onclick: () => open(subject) };
    const name = element("strong", gradeName(subject.kind, given, choices));
    return element("li", element("button", properties, element("span", name, by), lines.map((words) => element("small", { dir: "auto" }, words))));
  };
  const rest = older > 0 && element("li", button({ name: `Show more (${count(older)} older)`, run: more }));
  return history.length ? [...history.map(row), rest].filter(Boolean) : [element("li.muted", "No label here.")];
}
