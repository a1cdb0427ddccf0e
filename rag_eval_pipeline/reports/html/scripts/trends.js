// One metric over commits: its mean, a band for its interval, and a shape for each verdict.
const MARKS = {
  pass: { style: "circle", colour: "accent", radius: 3 },
  fail: { style: "crossRot", colour: "fail", radius: 7 },
  inconclusive: { style: "triangle", colour: "inconclusive", radius: 5 },
  error: { style: "rect", colour: "error", radius: 5 },
  accepted: { style: "rectRot", colour: "accent", radius: 6 },
};
const onsetOf = (point) => (point.since === point.sha ? "broke here" : `inherited from ${point.since.slice(0, 7)}`);
const verdictOf = (point) =>
  [point.monitoring && "monitored", point.state, point.since && onsetOf(point), point.accepted && point.state !== "accepted" && "accepted"].filter(Boolean).join(", ");
const reasonOf = ({ reason }, longest) => (reason ? [`Accepted: ${reason.slice(0, longest)}`] : []);
// Each part is encoded, so that no key can be read as another scheme or host.
const reportLink = (point) => `./${point.report.split("/").map(encodeURIComponent).join("/")}`;

const metricFigure = (name, value) => (data.counts.includes(name) ? count(value) : figure(value));

function drawTrend(canvas, name, points, colours) {
  const figures = points.map((point) => point.metrics[name] ?? {});
  const marks = points.map((point) => MARKS[point.accepted ? "accepted" : point.state] ?? MARKS.error);
  const inks = marks.map((mark) => colours[mark.colour]);
  const edge = (end) => ({ data: figures.map((one) => one.interval?.[end] ?? null), pointRadius: 0, pointHoverRadius: 0, borderWidth: 0 });
  const means = {
    data: figures.map((one) => one.mean ?? null),
    borderColor: colours.accent,
    borderWidth: 2,
    clip: false,
    pointStyle: marks.map((mark) => mark.style),
    pointRadius: marks.map((mark) => mark.radius * (points.length > 60 ? 0.6 : 1)),
    pointHoverRadius: marks.map((mark) => mark.radius + 2),
    pointBorderWidth: 2.5,
    pointHoverBorderWidth: 3,
    pointBorderColor: inks,
    pointBackgroundColor: inks,
  };
  // A commit without this metric gets a grey column. A mark at any height would read as a score.
  const unscored = {
    type: "bar",
    data: figures.map((one) => ((one.mean ?? null) === null ? 1 : null)),
    yAxisID: "whole",
    backgroundColor: colours.line,
    barPercentage: 1,
    categoryPercentage: 1,
  };
  const pointAt = (active) => points[active[0]?.index];
  const describe = ({ dataIndex }) => {
    const { mean, interval, scored } = figures[dataIndex];
    if ((mean ?? null) === null) return "Not scored";
    return `${metricFigure(name, mean)}${interval ? ` (${interval.map(figure).join(" to ")})` : ""}${scored ? `, ${count(scored)} cases` : ""}`;
  };
  const ticks = { color: colours.muted, font: { size: 11 } };
  return new Chart(canvas, {
    type: "line",
    data: {
      labels: points.map((point) => (point.monitoring ? point.timestamp.slice(5, 10) : point.sha.slice(0, 7))),
      datasets: [means, edge(0), { ...edge(1), fill: 1, backgroundColor: colours["accent-soft"] }, unscored],
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      onHover: (event, active) => (canvas.style.cursor = pointAt(active)?.report ? "pointer" : ""),
      onClick: (event, active) => pointAt(active)?.report && location.assign(reportLink(pointAt(active))),
      plugins: {
        legend: { display: false },
        tooltip: {
          displayColors: false,
          filter: (item) => item.raw !== null && [0, 3].includes(item.datasetIndex),
          callbacks: {
            title: (items) => items.flatMap(({ label, dataIndex }) =>
              [`${label}: ${verdictOf(points[dataIndex])}`, points[dataIndex].subject.slice(0, 48), ...reasonOf(points[dataIndex], 48)]),
            label: describe,
          },
        },
      },
      scales: {
        x: { offset: true, grid: { display: false }, border: { color: colours.line }, ticks: { ...ticks, maxRotation: 0, autoSkipPadding: 12 } },
        y: { grid: { color: colours.line }, border: { display: false }, ticks: { ...ticks, maxTicksLimit: 6, ...(data.counts.includes(name) && { precision: 0 }) } },
        whole: { display: false, min: 0, max: 1 },
      },
    },
  });
}
