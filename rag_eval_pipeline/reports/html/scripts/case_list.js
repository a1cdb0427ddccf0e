// Filters and sorts the cases, as the address says. Only the rows in view are built.
(function listCases() {
  const form = byId("filters");
  if (!form) return address.watch(() => {});
  const PAGE = 25;
  const MOST_ABOVE = 1000;
  const list = byId("case-list");
  const changeOf = (one) => one.change ?? (one.before ? "same" : "new");
  const FACETS = {
    change: (one) => [changeOf(one), one.change && "changed"],
    result: (one) => [one.result],
    cause: (one) => [one.cause],
    advice: (one) => [one.advice],
    tag: (one) => one.tags ?? [],
    gate: (one) => one.gates?.map(String) ?? [],
    pattern: (one) => one.patterns?.map(String) ?? [],
  };
  const controls = [...form.elements];
  const filtersOf = (view) => Object.fromEntries(controls.map(({ name }) => [name, view[name]]).filter(([, value]) => value));
  let matching = [];
  let listed;
  // The open case where it stands first and out of order, and whether the filters leave it out.
  let lifted = null;
  let outside = false;

  /** How much a case gained on a metric; a lost score is the largest loss. */
  function gainOn(one, name) {
    const [value, before = null] = one.scores[name] ?? [];
    if (before === null) return 0;
    return value === null ? -Infinity : (value - before) * (metricNamed(name).higher ? 1 : -1);
  }

  function order(view) {
    const { sort } = view;
    if (sort === "id") {
      const { compare } = new Intl.Collator("en", { numeric: true });
      return (a, b) => compare(a.id, b.id);
    }
    if (sort === "gain") return (a, b) => gainOn(b, b.moved) - gainOn(a, a.moved) || 0;
    const name = sortedMetric(view) ?? metricOfList(view);
    if (!name) return null;
    const sign = metricNamed(name).higher ? 1 : -1;
    const level = (one) => sign * (one.scores[name]?.[0] ?? sign * Infinity);
    const byLevel = (a, b) => level(a) - level(b) || 0;
    return sortedMetric(view) ? byLevel : (a, b) => gainOn(a, name) - gainOn(b, name) || byLevel(a, b);
  }

  /** A value that the report lacks gets an option of its own, so that the form shows the address. */
  function fillForm(filters) {
    form.querySelectorAll("option.lacking").forEach((option) => option.remove());
    const lacking = [];
    for (const control of controls) {
      const value = filters[control.name] ?? "";
      if (control.options && ![...control.options].some((option) => option.value === value)) {
        control.append(element("option.lacking", { value }, `${value} (not here)`));
        lacking.push(`This page has no ${control.name} “${value}”.`);
      }
      if (control.value !== value) control.value = value;
      control.parentElement.hidden = control.options?.length === 1;
    }
    return lacking;
  }

  /** Whole pages, as far as the case at place `last`. */
  function showMore(last = list.children.length) {
    const start = list.children.length;
    for (const one of matching.slice(start, (Math.floor(last / PAGE) + 1) * PAGE)) list.append(caseRow(one, address.view()));
    byId("more").hidden = list.children.length === matching.length;
    byId("more").textContent = `Show more (${count(matching.length - list.children.length)} left)`;
    return list.children[start];
  }

  const rowOf = (id) => [...list.children].find((row) => row.dataset.case === id);

  function fillList(filters, id) {
    const words = searchWords(filters.q);
    const facets = Object.entries(filters).filter(([name]) => name in FACETS);
    matching = data.cases.filter((one) => facets.every(([name, value]) => FACETS[name](one).includes(value)) && holdsWords(one, words));
    const compare = order(filters);
    if (compare) matching.sort(compare);
    // A word in the question is a closer match than one in some passage.
    if (!filters.sort) matching.sort((a, b) => rowHoldsWords(b, words) - rowHoldsWords(a, words));
    const linked = data.cases.find((one) => one.id === id);
    const place = matching.indexOf(linked);
    outside = Boolean(linked) && place < 0;
    // Building many thousands of rows above a linked case would stall the page, so it goes first.
    lifted = outside || place >= MOST_ABOVE ? linked : null;
    if (lifted) matching = [linked, ...matching.filter((one) => one !== linked)];
    list.replaceChildren();
    showMore(Math.max(matching.indexOf(linked), 0));
  }

  function show(view, scroll) {
    const filters = filtersOf(view);
    const lacking = fillForm(filters);
    const sameFilters = listed === JSON.stringify(filters);
    if (!sameFilters || (view.case && !rowOf(view.case)) || (lifted && lifted.id !== view.case)) fillList(filters, view.case);
    listed = JSON.stringify(filters);
    const opened = rowOf(view.case);
    for (const row of list.children) row.setOpen(row === opened);
    if (view.case && !opened) lacking.push(`This page does not hold the case “${view.case}”.`);
    if (outside) lacking.push("The open case is outside these filters.");
    byId("shown").textContent = [...lacking, `${count(matching.length - Number(outside))} of ${count(data.cases.length)} cases.`].join(" ");
    const narrowed = Object.keys(filters).length > 0 || lacking.length > 0;
    byId("clear").hidden = !narrowed;
    if (!scroll || !(narrowed || opened)) return;
    (opened ?? byId("cases")).scrollIntoView();
    (opened ?? list.firstChild)?.firstChild.focus({ preventScroll: true });
  }

  for (const [index, evidence] of data.evidence) data.cases[index].evidence = evidence;
  for (const [id, question, kind, ...values] of data.brief.rows) {
    const { outcomes, ...facets } = data.brief.kinds[kind];
    const scores = outcomes.map(([name, outcome], at) => [name, [values[2 * at], values[2 * at + 1], outcome]]);
    data.cases.push({ id, question, ...facets, scores: Object.fromEntries(scores), brief: true });
  }
  for (const name of ["result", "cause", "tag"]) {
    const counts = new Map();
    for (const value of data.cases.flatMap(FACETS[name]).filter(Boolean)) counts.set(value, (counts.get(value) ?? 0) + 1);
    for (const value of [...counts.keys()].sort()) {
      form.elements[name].append(element("option", { value }, `${value} (${count(counts.get(value))})`));
    }
  }
  form.addEventListener("input", (event) => {
    address.go(Object.fromEntries(new FormData(form)), { typing: event.target === form.elements.q });
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  list.addEventListener("click", (event) => {
    const row = event.target.closest("#case-list > details > summary")?.parentElement;
    if (!row) return;
    event.preventDefault();
    // One case is open at a time. Closing the last one must not move this one.
    const top = row.getBoundingClientRect().top;
    address.go({ ...filtersOf(address.view()), case: row.open ? "" : row.dataset.case });
    if (row.isConnected) scrollBy(0, row.getBoundingClientRect().top - top);
  });
  byId("clear").addEventListener("click", () => {
    address.go({});
    form.elements.q.focus();
  });
  byId("more").addEventListener("click", () => showMore().firstChild.focus());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || controls.includes(event.target)) return;
    event.preventDefault();
    form.elements.q.focus();
  });
  form.hidden = false;
  address.watch(show);
})();
