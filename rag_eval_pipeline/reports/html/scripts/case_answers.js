// An opened case's texts: the conversation, the steps, both answers, the references and the citations.
const MOST_EDITS = 2000;
const textBlock = (title, ...content) => [element("h5", title), element("p.text", content)];

/** Both texts, with what only one of them has marked. Words are split as each script splits them. */
function markDifferences(before, after) {
  if (!before || !after || before === after) return [before, after];
  const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
  const words = (text) => Array.from(segmenter.segment(text), (word) => word.segment);
  const parts = Diff.diffArrays(words(before), words(after), { maxEditLength: MOST_EDITS });
  if (!parts) return [element("del", before), element("ins", after)];
  const side = (own, other, tag) => {
    const runs = [];
    for (const part of parts.filter((one) => !one[other])) {
      const text = part.value.join("");
      const last = runs.at(-1);
      // A shared space between two changed words would break one change into many.
      const marked = Boolean(part[own] || (last?.marked && !text.trim()));
      if (last?.marked === marked) last.text += text;
      else runs.push({ text, marked });
    }
    return runs.map((run) => (run.marked ? element(tag, run.text) : run.text));
  };
  return [side("removed", "added", "del"), side("added", "removed", "ins")];
}

function conversation(one) {
  return one.history && element("section", element("h4", "Earlier in the conversation"),
    one.history.map(([question, answer]) => element("p.text", element("strong", question), answer && `\n${answer}`)));
}

/** Both sides' calls of tools. A call that only one side makes is marked. */
function steps(one) {
  if (!one.steps) return null;
  const [before, now] = one.steps;
  const list = (own, other, tag) =>
    element("ol", own.map((call) => element("li.text", other && !other.includes(call) ? element(tag, call) : call)));
  const side = (title, own, other, tag) =>
    element("div", element("h5", title), own?.length ? list(own, other, tag) : element("p.text.muted", own ? "No tool was called." : "Not known."));
  const same = JSON.stringify(before) === JSON.stringify(now);
  return element("section", element("h4", "Steps"),
    element("div.sides",
      before && !same && side("Baseline", before, now, "del"),
      side(same ? "This commit, the same as at the baseline" : "This commit", now, before, "ins")));
}

function answers(one) {
  const before = one.before ?? {};
  if (![one.answer, one.abstained, one.references, before.answer, before.abstained].some(Boolean)) return null;
  const [old, now] = markDifferences(before.answer, one.answer);
  const side = (title, reply, text) =>
    element("div", textBlock(title + (reply.abstained ? " (refused)" : ""), text || element("span.muted", "No answer.")));
  const same = one.before && (before.answer ?? "") === (one.answer ?? "") && !before.abstained === !one.abstained;
  const origin = one.origin ? ` (${one.origin})` : "";
  return element("section", element("h4", "Answer"),
    element("div.sides",
      one.before && !same && side("Baseline", before, old),
      side(same ? "This commit, the same as at the baseline" : "This commit", one, now)),
    one.points?.map(([change, point]) =>
      element("p.text", badge(change === "gained" ? "pass" : "fail", change), " ", point)),
    one.alone && textBlock("Asked without the conversation", one.alone.answer || "No answer."),
    one.references?.map((text) => textBlock(`Reference${origin}`, text)));
}

function citations(one) {
  if (!one.excerpts) return null;
  const some = one.citations > one.excerpts.length && `the first ${one.excerpts.length} of ${count(one.citations)}`;
  return element("section", element("h4", "Citations", some && element("span.aside", some)),
    one.excerpts.map(([number, before, quote, after, found], index) => {
      const fault = one.faults?.[`citation ${index + 1}`];
      const title = [`${index + 1}. `, documentName(number), fault && [" ", badge("fail", fault)]];
      if (found) return textBlock(title, before, element("mark", quote), after);
      const why = quote ? " (no stored passage of that document holds this text)" : "It quotes nothing.";
      return textBlock(title, quote && `“${quote}”`, element("span.muted", why));
    }));
}
