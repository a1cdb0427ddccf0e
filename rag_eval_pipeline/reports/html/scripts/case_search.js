// Searches a case's texts, and says where the words were found.
const AROUND_A_MATCH = 50;
const plain = (text) => text.normalize("NFKC").replace(/\s+/g, " ");
const fold = (text) => plain(text).toLowerCase();
// What stands in quotes is one word, also while the closing quote is still to be typed.
const WORD = /["“”„«»]([^"“”«»]*)["“”«»]?|\S+/g;
const searchWords = (query = "") => [...fold(query).matchAll(WORD)].map(([word, phrase = word]) => phrase.trim()).filter(Boolean);
const literally = (text) => text.replace(/[.*+?^${}()|[\]\\/]/g, "\\$&");

/** The name of each place, with its texts. The first is what the row itself shows. */
function searchedPlaces(one) {
  const names = (entries) => entries?.map(([number]) => data.documents[number].filter(Boolean).toReversed().join(" · "));
  const texts = (passages) => passages?.map(({ text }) => data.passages[text]);
  return [
    [null, [shortQuestion(one), aboutCase(one)]],
    ["the question", [one.question]],
    ["the answer", [one.answer]],
    ["the baseline's answer", [one.before?.answer]],
    ["a reference", one.references],
    ["the error", [one.error]],
    ["an expected document", names(one.expected)],
    ["a returned document", names(one.returned)],
    ["a document that the baseline returned", names(one.returnedBefore)],
    ["a wanted passage", texts(one.evidence?.wanted)],
    ["a returned passage", texts(one.evidence?.returned)],
    ["a passage that the baseline returned", texts(one.evidence?.before)],
  ].map(([place, found]) => [place, found?.filter(Boolean) ?? []]);
}

function rowHoldsWords(one, words) {
  return words.every((word) => (one.rowText ??= `${fold(one.id)}\n${fold(one.question)}`).includes(word));
}

function holdsWords(one, words) {
  if (rowHoldsWords(one, words)) return true;
  one.searchText ??= searchedPlaces(one).flatMap(([, texts]) => texts.map(fold)).join("\n");
  return words.every((word) => one.searchText.includes(word));
}

function withWordsMarked(text, words) {
  if (!words.length) return text;
  const pattern = new RegExp(`(${words.toSorted((a, b) => b.length - a.length).map(literally).join("|").replaceAll(" ", "\\s+")})`, "iu");
  return text.split(pattern).map((part, index) => (index % 2 ? element("mark.found", part) : part));
}

/** A line for each word that the row does not show: where it is, with the text around it. */
function whereFound(one, words) {
  const lines = [];
  let open = words;
  for (const [place, texts] of words.length ? searchedPlaces(one) : []) {
    for (const text of texts) {
      const word = open.find((each) => fold(text).includes(each));
      if (!word) continue;
      const whole = plain(text);
      const at = fold(text).indexOf(word);
      const [start, end] = [Math.max(at - AROUND_A_MATCH, 0), at + word.length + AROUND_A_MATCH];
      const shown = place ? `${start ? "…" : ""}${whole.slice(start, end)}${end < whole.length ? "…" : ""}` : text;
      if (place) lines.push(element("small.where", `In ${place}: `, element("bdi", withWordsMarked(shown, words))));
      open = open.filter((each) => each !== word && !fold(shown).includes(each));
    }
  }
  return lines;
}
