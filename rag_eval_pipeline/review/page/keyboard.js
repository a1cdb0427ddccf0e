// Tells a command from typing, and from a key or a click that came twice.
const TYPING_MS = 600;
const REST_MS = 300;
let typedAt = -Infinity;
// Esc was the last key, so on a question's card the next one is a command.
let escaped = false;

/** `commands()` lists what the keys do now. `box()` is the field for a question's answer, if one is shown. */
export function listen(commands, box) {
  addEventListener("keydown", (event) => {
    if (event.isComposing || event.target.matches("input") || ["Shift", "Control", "Meta", "Alt"].includes(event.key)) return;
    // By its place too: on a French or Russian keyboard the key says another character.
    const place = event.code.match(/^(?:Digit|Key)(.)$/)?.[1];
    let key = /^[a-z0-9]$/i.test(event.key) ? event.key.toUpperCase() : (place ?? event.key.replace("Escape", "Esc"));
    const field = box();
    const isText = field && !escaped;
    escaped = Boolean(field) && key === "Esc" && !escaped;
    if (escaped) return field.closest("#card").querySelector(".body").focus({ preventScroll: true });
    if (event.ctrlKey || event.metaKey || event.altKey) {
      if (event.altKey || field?.dataset.edited || !["Z", "Y"].includes(key)) return;
      key = key === "Y" || event.shiftKey ? "R" : "U";
    } else if (isText && key !== "Enter") {
      const pressesButton = event.key === " " && event.target.matches("button, summary");
      if (event.key.length === 1 && !pressesButton) field.focus({ preventScroll: true });
      return;
    } else if (key === "Enter" && (event.shiftKey || event.target.matches("button, summary"))) return;
    const command = commands().find((candidate) => candidate.key === key);
    const isWord = /^[A-Z0-9]$/.test(key) && (event.timeStamp - typedAt < TYPING_MS || (!command && /[A-Z]/.test(key)));
    // After a letter that is no command, the next ones are the rest of a word.
    if (isWord) typedAt = event.timeStamp;
    if (isWord || !command) return;
    event.preventDefault();
    // A key that is held down must not label what nobody has read.
    if (!event.repeat && !command.disabled) command.run();
  });
}

/** The second click of a double click would land on a card that nobody has read. */
export function ignoreDoubleClicks(area) {
  area.addEventListener("click", (event) => {
    // A click that the keyboard made has no count.
    if (!event.detail || !event.target.closest("button")) return;
    if (event.detail > 1 || area.ariaDisabled) return event.stopPropagation();
    area.ariaDisabled = "true";
    setTimeout(() => (area.ariaDisabled = null), REST_MS);
  }, { capture: true });
}
