// What this tab has done, for undo and redo. It outlasts a reload, and no other tab can undo it.
import { REVIEW, keep } from "./outbox.js";

// A step names its `card`, and is a `skip` or takes the reviewer's label from `before` to `after`.
export const tab = JSON.parse(sessionStorage.getItem(REVIEW)) ?? { done: [], undone: [], skipped: [], drafts: {} };
const MOST_STEPS = 1000;
export const otherTabs = new BroadcastChannel(REVIEW);

export const remember = () => sessionStorage.setItem(REVIEW, JSON.stringify(tab));

/** The change names the label that it replaces, and the server touches no other. */
function carryOut({ card, skip, before, after }, forwards) {
  const [from, to] = forwards ? [before, after] : [after, before];
  if (!skip) keep({ change: { subject: card.subject, replaces: from?.version, mark: to }, question: card.question });
  if (!skip && to) otherTabs.postMessage(card.id);
  tab.skipped = [...tab.skipped.filter((id) => id !== card.id), ...(skip && forwards ? [card.id] : [])];
}

export function take(step) {
  carryOut(step, true);
  tab.done = [...tab.done, step].slice(-MOST_STEPS);
  // Other work does not end the chance to redo. Only a new label on the same card does.
  if (!step.skip) tab.undone = tab.undone.filter(({ card }) => card.id !== step.card.id);
  remember();
}

function move(from, to, forwards) {
  carryOut(from.at(-1), forwards);
  to.push(from.pop());
  remember();
  return to.at(-1);
}

export const undo = () => move(tab.done, tab.undone, false);
export const redo = () => move(tab.undone, tab.done, true);
