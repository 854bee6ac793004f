// A row for each state, named on the axis: bars for what was seen, a line for what was expected.
function drawChannel(element, histograms, states) {
  const rows = rowsOf(histograms, states);
  const count = histograms.counts.reduce((sum, each) => sum + each);
  const mixed = (field) =>
    histograms.bins.map((_, bin) => rows.reduce((sum, row) => sum + (row[field][bin] * row.count) / (count || 1), 0));
  const all = { name: "all", colour: Plot.colour("muted"), count, seen: mixed("seen"), expected: mixed("expected") };
  const mode = typeof histograms.bins[0] === "string" ? "markers" : "lines"; // symbols have no order
  return drawRows(element, histograms.bins, rows.length > 1 ? [all, ...rows] : rows, { noun: "reading", mode });
}

function drawStays(element, histograms, states) {
  const binsToALabel = Math.ceil((90 * histograms.bins.length) / element.clientWidth);
  return drawRows(element, histograms.bins, rowsOf(histograms, states), { noun: "stay", mode: "lines+markers", binsToALabel });
}

function rowsOf({ seen, expected, counts }, states) {
  return counts.map((count, i) => ({ name: states[i], colour: Plot.stateColour(i), count, seen: seen[i], expected: expected[i] }));
}

function drawRows(element, bins, rows, { noun, mode, binsToALabel = 1 }) {
  const named = typeof bins[0] === "string";
  const x = named ? [...bins.keys()] : bins;
  const percent = (share) => `${+(100 * share).toPrecision(3)}%`;

  const traces = rows.flatMap(({ colour, seen, expected }, row) => {
    const scale = 0.85 / (Math.max(...seen, ...expected) || 1);
    const bars = {
      type: "bar",
      x,
      y: seen.map((share) => share * scale),
      base: -row,
      marker: { color: Plot.faded(colour, 0.8) },
      hovertext: seen.map((share, i) => `${percent(share)} seen, ${percent(expected[i])} expected`),
      hoverinfo: "text",
    };
    const line = {
      x,
      y: expected.map((share) => share * scale - row),
      mode,
      line: { color: Plot.colour("ink"), width: 1.2 },
      marker: { color: Plot.colour("ink"), size: 5 },
      hoverinfo: "skip",
    };
    return [bars, line];
  });

  const fixed = { automargin: true, fixedrange: true };
  const labelled = x.filter((_, i) => i % binsToALabel === 0);
  const caption = (count) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  return Plot.draw(element, traces, {
    height: 40 + (rows.length > 6 ? 44 : 64) * rows.length,
    margin: { l: 48, r: 8, t: 4, b: 28 },
    barmode: "overlay",
    bargap: named ? 0.15 : 0,
    dragmode: false,
    xaxis: { ...fixed, ...(named && { tickvals: labelled, ticktext: labelled.map((i) => shortened(bins[i])), showgrid: false }) },
    yaxis: {
      ...fixed,
      range: [0.9 - rows.length, 1],
      tickvals: rows.map((_, row) => 0.3 - row),
      ticktext: rows.map(({ name, count }) => `<b>${shortened(name)}</b><br>${caption(count)}`),
      ticklabelstandoff: 6,
      showgrid: false,
    },
  });
}
