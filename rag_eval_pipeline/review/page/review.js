// The review page. A key takes effect here at once, and the outbox takes it to the server.
import { ignoreDoubleClicks, listen } from "./keyboard.js";
import { refused, request, send, unsent } from "./outbox.js";
import * as steps from "./steps.js";
import * as views from "./views.js";

const { tab } = steps;
const byId = (id) => document.getElementById(id);
// How soon to ask again while something is unsaved or unscored, and otherwise.
const SOON_MS = 700;
const LATER_MS = 3000;
// Loading a model can take minutes.
const MODEL_MS = 300000;
// The grade of a question that has a right answer.
const ANSWERED = 1;
const HISTORY_PAGE = 20;

let state = null;
const view = { kind: ["result", "answer", "question"].find((kind) => location.hash === `#${kind}`), lines: HISTORY_PAGE, search: "" };
// The cards to come, the first being on show.
let waiting = [];
// By id: the cards that were shown, for undo, and the model's suggestion where it was asked for.
const seen = new Map();
const hints = new Map();
// What the keys do now, and a line on what the last one did.
let commands = [];
let said = "";
// It goes up with every step, so that a state from before the step is not believed.
let version = 0;
let stateVersion = -1;
let trouble = null;

const troubleOf = (error) => (error.status ? error.message : "The server cannot be reached. Start rag-eval review again, and open the address that it prints.");

/** Shows `card`, or else the next one, and leaves out the card with that `id`. */
function moveOn(id, card = null) {
  const first = waiting[0];
  waiting = [card, ...waiting.filter((other) => other.id !== id && !(card && other.given))].filter(Boolean);
  version += 1;
  if (waiting[0] === first && first) drawKeys();
  else drawCard();
  drawRest();
  synchronize();
}

function take(card, step) {
  const { id, subject } = card;
  steps.take({ card: { id, subject, question: views.short(card.shown.question) }, ...step });
  said = "";
  moveOn(id);
}

function label(card, grade, answer = card.subject.kind === "answer" ? (card.shown.texts?.[0] ?? null) : null) {
  const after = { version: crypto.randomUUID().slice(-12), grade, answer, hinted: Boolean(hints.get(card.id)?.given) };
  take(card, { before: card.mine, after });
  if (answer) keepDraft(card, null);
}

/** What has been typed for a question. Null forgets it. */
function keepDraft({ id }, text) {
  if (text === null) delete tab.drafts[id];
  else tab.drafts[id] = text;
  steps.remember();
}

/** A card as the server has it once every change is saved, or null. No key works meanwhile. */
async function fetchCard(subject) {
  const paused = commands;
  commands = [];
  try {
    await send();
    return await request("card", subject);
  } catch (error) {
    trouble = troubleOf(error);
    drawRest();
    return null;
  } finally {
    if (!commands.length) commands = paused;
  }
}

async function open(subject) {
  const card = await fetchCard(subject);
  said = "";
  if (card) moveOn(card.id, card);
}

/** The card comes back as it was before the step. */
async function undo() {
  const { id, subject } = tab.done.at(-1).card;
  const card = seen.get(id) ?? (await fetchCard(subject));
  if (!card) return;
  const step = steps.undo();
  said = `Undone: ${views.nameOf(step, state.choices)}.`;
  if (subject.kind === "question" && step.after?.answer && !step.before) keepDraft(card, step.after.answer);
  const own = step.before && { ...step.before, by: state.reviewer };
  const given = own ?? (card.given?.by === state.reviewer ? null : card.given);
  moveOn(id, step.skip ? card : { ...card, mine: step.before, given });
}

function redo() {
  const step = steps.redo();
  if (tab.drafts[step.card.id] === step.after?.answer) keepDraft(step.card, null);
  said = `Redone: ${views.nameOf(step, state.choices)}, for “${step.card.question}”`;
  moveOn(step.card.id);
}

/** The reviewer has now seen the label that was in the way, and names it. */
function insist({ change: { subject, mark }, inTheWay, dismiss }) {
  fetchCard(subject).then((card) => {
    if (!card) return;
    take({ ...card, subject }, { before: inTheWay, after: mark });
    dismiss();
  });
}

async function suggest(card) {
  hints.set(card.id, { verdict: "Asking the model…" });
  drawKeys();
  try {
    hints.set(card.id, { ...(await request("suggestion", card.subject, MODEL_MS)), given: true });
  } catch (error) {
    hints.set(card.id, { verdict: "There is no suggestion", reason: troubleOf(error) });
  }
  if (waiting[0]?.id === card.id) drawKeys();
}

function choose(kind) {
  view.kind = kind;
  history.replaceState(null, "", location.search + (kind ? `#${kind}` : ""));
  waiting = [];
  moveOn();
}

function listHistory(changes) {
  Object.assign(view, changes);
  version += 1;
  synchronize();
}

const stepCommands = () => [
  { key: "U", name: "Undo", run: undo, disabled: !tab.done.length },
  { key: "R", name: "Redo", run: redo, disabled: !tab.undone.length },
];

function toolCommands(card) {
  const back = { key: "Esc", name: "Back to the queue", run: () => moveOn(card.id) };
  return [
    ...stepCommands(),
    card.given ? back : { key: "S", name: "Skip", run: () => take(card, { skip: true }) },
    card.subject.kind !== "question" && { key: "M", name: "Ask the model", run: () => suggest(card) },
    card.mine && { name: "Remove my label", run: () => take(card, { before: card.mine, after: null }) },
  ].filter(Boolean);
}

function drawKeys() {
  const card = waiting[0];
  const isQuestion = card.subject.kind === "question";
  const draft = () => tab.drafts[card.id] ?? card.given?.answer ?? card.shown.texts?.[0] ?? "";
  const save = () => draft().trim() && label(card, ANSWERED, draft().trim());
  const grades = state.choices[card.subject.kind].map(({ grade, name }, place) => ({
    key: String(place),
    name,
    pressed: card.given?.grade === grade,
    run: () => label(card, grade),
    ...(isQuestion && grade === ANSWERED && { key: "Enter", name: "Save this answer", run: save }),
  }));
  const tools = toolCommands(card);
  commands = [...grades, ...tools];
  const box = isQuestion && views.answerBox(draft(), (text) => keepDraft(card, text));
  byId("card").querySelector(".keys")?.remove();
  byId("card").append(views.cardKeys(card.subject.kind, grades, tools, hints.get(card.id), box));
  // With the focus on the text, the arrow keys scroll it. A phone's keyboard would cover the card.
  const focused = box && !matchMedia("(pointer: coarse)").matches ? box : byId("card").querySelector(".body");
  focused.focus({ preventScroll: true });
  // Typing replaces the system's answer, and adds to the reviewer's own.
  if (box) box.setSelectionRange(card.id in tab.drafts ? box.value.length : 0, box.value.length);
}

function drawCard() {
  const card = waiting[0];
  byId("card").dataset.id = card?.id ?? "";
  if (card) {
    seen.set(card.id, card);
    byId("card").replaceChildren(views.cardBody(card, state.choices));
    drawKeys();
  } else {
    commands = stepCommands();
    const words =
      stateVersion === version
        ? ["Nothing is left to label here", `The labels are in ${state.file}. Commit that file, and every run uses them.`]
        : ["One moment", "More will come when the server has answered."];
    byId("card").replaceChildren(views.finished(...words, commands));
  }
  // On a phone the page scrolls, and the last card may have been read to its end.
  scrollTo(0, 0);
}

/** Only where something changed, so that a focus or a selection stays and nothing is read out twice. */
function redraw(id, children) {
  const node = byId(id);
  const markup = children.map((child) => child.outerHTML).join("");
  if (markup !== node.innerHTML) node.replaceChildren(...children);
  node.hidden = !children.length;
}

function drawSaving() {
  const [pending, unsaved] = [unsent(), state ? refused() : []];
  const kept = pending ? ` Your last ${pending === 1 ? "step is" : `${pending} steps are`} kept in this browser until then.` : "";
  const dismiss = (refusal) => {
    refusal.dismiss();
    drawRest();
  };
  const refusals = unsaved.map((refusal) => views.refusal(refusal, state.choices, insist, dismiss));
  redraw("trouble", [...(trouble ? [views.remark("fail", "Not saving", trouble + kept)] : []), ...refusals]);
  const behind = unsaved.length + (trouble ? pending : 0);
  byId("saved").textContent = behind ? `${views.count(behind)} not saved yet` : pending ? "Saving…" : state ? `All saved, as ${state.reviewer}` : "";
  byId("saved").classList.toggle("behind", behind > 0);
}

function drawRest() {
  drawSaving();
  if (!state) return;
  const behind = !state.scored || stateVersion !== version;
  document.title = `Review ${state.suite} · rag-eval`;
  byId("suite").textContent = state.suite;
  byId("commits").textContent = state.compared;
  byId("said").textContent = said;
  byId("outlook").classList.toggle("behind", behind);
  byId("history").hidden = false;
  redraw("kinds", views.kindTabs(state.counts, view.kind, choose));
  redraw("prospect", views.prospect(state.outlook, behind));
  redraw("outlook", views.outlookView(state));
  redraw("entries", views.historyView(state, open, () => listHistory({ lines: view.lines * 5 })));
  redraw("remarks", state.warnings.map((warning) => views.remark("warning", "Warning", warning)));
}

/** The card on show stays, or a key meant for it could land on another. */
function adopt(fresh) {
  const [shown] = waiting;
  const wasFinished = stateVersion === version;
  state = fresh;
  stateVersion = version;
  waiting = shown ? [shown, ...fresh.waiting.filter((card) => card.id !== shown.id)] : fresh.waiting;
  if (!shown && (waiting.length || !wasFinished)) drawCard();
}

let busy = false;
let timer = null;

async function synchronize() {
  if (busy) return;
  busy = true;
  clearTimeout(timer);
  try {
    do {
      await send();
      const asked = version;
      const fresh = await request("state", { ...view, skipped: tab.skipped });
      if (asked === version && !unsent()) adopt(fresh);
    } while (stateVersion !== version);
    trouble = null;
  } catch (error) {
    trouble = troubleOf(error);
  }
  busy = false;
  drawRest();
  timer = setTimeout(synchronize, trouble || !state.scored ? SOON_MS : LATER_MS);
}

// The reviewer is at work in the other tab, so no key is on its way to the card here.
steps.otherTabs.onmessage = ({ data: id }) => {
  if (state && !(id in tab.drafts)) moveOn(id);
};
listen(() => commands, () => byId("card").querySelector("textarea"));
ignoreDoubleClicks(byId("card"));
byId("search").addEventListener("input", ({ target }) => listHistory({ search: target.value, lines: HISTORY_PAGE }));
addEventListener("beforeunload", (event) => {
  if (waiting[0]?.id in tab.drafts || (trouble && unsent())) event.preventDefault();
});

synchronize();
