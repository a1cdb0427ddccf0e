// Takes each change to the server, in order. Until the server has it on disk, the browser keeps it.
export const REVIEW = `rag-eval ${document.documentElement.dataset.review}`;
const [TOKEN, UNSENT, REFUSED] = ["token", "unsent", "refused"].map((name) => `${REVIEW}/${name}/`);
const PATIENCE_MS = 15000;

// The server sent this page, so the token in the address is today's.
localStorage.setItem(TOKEN, new URLSearchParams(location.search).get("token"));
// After a restart, opening the new address in any tab brings this one back too.
addEventListener("storage", ({ key, newValue }) => {
  if (key === TOKEN) history.replaceState(null, "", `?token=${newValue}${location.hash}`);
});

/** The server's JSON. A failure has a `status`, unless the server could not be reached. */
export async function request(path, body, patience = PATIENCE_MS) {
  const reply = await fetch(path + location.search, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(patience),
  });
  const content = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(content.error), { status: reply.status });
  return content;
}

// An entry of its own for each change, so that two tabs cannot overwrite each other's.
const keys = (prefix) => Object.keys(localStorage).filter((key) => key.startsWith(prefix)).sort();
const read = (key) => JSON.parse(localStorage.getItem(key));

export const unsent = () => keys(UNSENT).length;

/** `entry` has the `change`, and the `question` by which to name it. */
export function keep(entry) {
  const last = parseInt(keys(UNSENT).at(-1)?.slice(UNSENT.length) ?? 0);
  localStorage.setItem(`${UNSENT}${Math.max(Date.now(), last + 1)} ${crypto.randomUUID()}`, JSON.stringify(entry));
}

/** The changes that were not saved, each with the label `inTheWay` or a `reason`. They stay until dismissed. */
export const refused = () => keys(REFUSED).map((key) => ({ ...read(key), dismiss: () => localStorage.removeItem(key) }));

/** Throws at the first change that has to be tried again. */
export function send() {
  return navigator.locks.request(UNSENT, async () => {
    for (let key; (key = keys(UNSENT)[0]); localStorage.removeItem(key)) {
      const entry = read(key);
      const refuse = (why) => localStorage.setItem(key.replace(UNSENT, REFUSED), JSON.stringify({ ...entry, ...why }));
      try {
        const inTheWay = entry && (await request("change", entry.change));
        const agrees = ["grade", "answer"].every((field) => inTheWay?.[field] === entry?.change.mark?.[field]);
        if (inTheWay && !agrees) refuse({ inTheWay });
      } catch (error) {
        if (error.status !== 400) throw error;
        refuse({ reason: error.message });
      }
    }
  });
}
