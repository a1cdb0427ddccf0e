// Chooses a suite and a branch, and lays out their charts and commits.
(function showDashboard() {
  const form = byId("choices");
  let charts = [];
  const commitName = (point) => {
    const code = element("code", point.sha.slice(0, 10));
    return point.report ? element("a", { href: reportLink(point) }, code) : code;
  };
  const verdictBadge = (point) => badge(point.accepted ? "accepted" : point.state, verdictOf(point));

  const reason = (point) => reasonOf(point).map((text) => element("small.reason", element("bdi", text)));
  const mean = ({ metrics }, name) => ((metrics[name]?.mean ?? null) === null ? element("span.muted", "not scored") : metricFigure(name, metrics[name].mean));

  function choose(control, choices, name) {
    control.replaceChildren(...choices.map((one) => element("option", { value: one.name }, one.name)));
    const chosen = choices.find((one) => one.name === name) ?? choices[0];
    control.value = chosen.name;
    return chosen;
  }

  function showCharts(names, points) {
    const colours = palette();
    charts.forEach((chart) => chart.destroy());
    const canvases = names.map((name) =>
      element("canvas", { role: "img", "data-metric": name, "aria-label": `${name} by commit. The table below has the figures and links.` }));
    byId("trends").replaceChildren(...names.map((name, index) =>
      element("section.card.trend",
        element("h2", name, element("span.figure", { title: "At the newest commit" }, mean(points.at(-1), name))),
        element("small", data.meanings[name]),
        element("div", canvases[index]))));
    charts = names.map((name, index) => drawTrend(canvases[index], name, points, colours));
  }

  function showCommits(names, points) {
    const rows = points.toReversed().map((point) =>
      element("tr",
        element("th", { scope: "row" }, commitName(point)),
        element("td", verdictBadge(point)),
        element("td.subject", element("bdi", point.subject), reason(point), element("small", `evaluated ${point.timestamp.slice(0, 16).replace("T", " ")} UTC`)),
        names.map((name) =>
          element("td.figure", mean(point, name), point.metrics[name]?.scored && element("small", `of ${count(point.metrics[name].scored)}`)))));
    const titles = ["Commit", "Verdict", "Subject"].map((title) => element("th", title));
    byId("commits").replaceChildren(headerRow(titles, names.map((name) => element("th.figure", name))), element("tbody", rows));
  }

  function warnOfUnevenCounts(names, points) {
    const uneven = names.filter((name) => new Set(points.map((point) => point.metrics[name]?.scored).filter(Boolean)).size > 1);
    byId("uneven").hidden = !uneven.length;
    byId("uneven").lastChild.textContent =
      `The number of scored cases varies between commits for ${uneven.join(", ")}, so those means are not like with like. ` +
      "Each report compares the shared cases.";
  }

  function failingSince(points) {
    // A run that could not be evaluated says nothing of its commit, so it ends no red streak.
    const good = points.findLastIndex((point) => point.accepted || !["fail", "error"].includes(point.state));
    const start = points.findIndex((point, place) => place > good && point.state === "fail");
    if (good < 0 || start < 0 || start >= points.length - 1) return [];
    return [element("small", "Failing since ", commitName(points[start]), " ", element("bdi", points[start].subject))];
  }

  function show(state) {
    const suite = choose(form.elements.suite, data.suites, state.get("suite"));
    const line = choose(form.elements.branch, suite.lines, state.get("branch"));
    form.elements.last.value = state.get("last");
    if (!form.elements.last.value) form.elements.last.selectedIndex = 0;
    const points = line.commits.slice(-form.elements.last.value).map((sha) => ({ sha, ...suite.points[sha] }));
    const scored = (point) => Object.keys(point.metrics).filter((name) => point.metrics[name].mean !== null);
    const names = [...new Set(points.toReversed().flatMap(scored))];
    const newest = points.at(-1);
    byId("title").textContent = `${suite.name}: ${line.name}`;
    const about = element("span", verdictBadge(newest), " Newest: ", commitName(newest), " ", element("bdi", newest.subject), reason(newest));
    byId("newest").replaceChildren(about, ...(line.is_branch ? failingSince(points.filter((point) => point.monitoring === newest.monitoring)) : []));
    byId("order").textContent = `${count(points.length)} of ${count(line.total)}, newest first. ${line.order}`;
    warnOfUnevenCounts(names, points);
    showCharts(names, points);
    showCommits(names, points);
  }

  form.addEventListener("input", () => {
    remember(new FormData(form));
    show(new FormData(form));
  });
  addEventListener("themechange", () => show(new FormData(form)));
  addEventListener("hashchange", () => show(wanted()));
  show(wanted());
})();
