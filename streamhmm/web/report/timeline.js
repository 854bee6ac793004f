// One sensor's tracks, stacked over one axis: its states, its alarms, its channels, its surprise.
function drawTimeline(element, sensor, states) {
  const dated = sensor.unit === "date";
  // As text, since Plotly would show a number in the browser's own time zone.
  const place = (x) => (dated ? new Date(Math.round(x * 1000)).toISOString().slice(0, -1) : x);
  const [TITLE, LANE, CURVE, AXIS] = [26, 18, sensor.tracks.length > 5 ? 110 : 170, 56];
  const heights = sensor.tracks.map((track) => (track.names ? LANE * track.names.length : CURVE));
  const total = heights.reduce((sum, height) => sum + TITLE + height, 0);
  const layout = {
    height: total + AXIS,
    margin: { l: 48, r: 8, t: 0, b: AXIS },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
    annotations: [],
    xaxis: {
      type: dated ? "date" : "linear",
      title: { text: dated ? "UTC" : sensor.unit, standoff: 4 },
      anchor: `y${sensor.tracks.length}`,
      hoverformat: dated ? "%Y-%m-%d %H:%M:%S" : ",",
    },
  };

  let top = total;
  const traces = sensor.tracks.flatMap((track, row) => {
    const axis = row ? row + 1 : "";
    top -= TITLE + heights[row];
    const domain = [top / total, (top + heights[row]) / total];
    layout[`yaxis${axis}`] = { domain, automargin: true, ticklabelstandoff: 4, ...(track.names ? namedAxis(track.names) : { nticks: 4 }) };
    layout.annotations.push(heading(track.name, domain[1]));
    const colour = row === 1 ? (on) => Plot.colour(on ? "alarm" : "line") : Plot.stateColour;
    const drawn = track.names ? bars(track, place, colour) : curves(track, place, states);
    return drawn.map((trace) => ({ mode: "lines", hoverinfo: "skip", yaxis: `y${axis}`, ...trace }));
  });
  return Plot.draw(element, traces, layout);
}

function heading(name, y) {
  const where = { xref: "paper", yref: "paper", x: 0, y, xanchor: "left", yanchor: "bottom" };
  return { ...where, text: `<b>${shortened(name, 36)}</b>`, showarrow: false, font: { color: Plot.colour("ink") } };
}

function namedAxis(names) {
  const ticks = { tickvals: [...names.keys()], ticktext: names.map((name) => shortened(name)) };
  return { ...ticks, range: [names.length - 0.5, -0.5], showgrid: false, fixedrange: true };
}

// For each state one trace, of the pieces that `pieceAt(i)` gives as lists of [x, y].
function byState(track, place, pieceAt, style) {
  const traces = new Map();
  track.state.forEach((state, i) => {
    if (!traces.has(state)) traces.set(state, { x: [], y: [], ...style(state) });
    const trace = traces.get(state);
    for (const [x, y] of pieceAt(i)) {
      trace.x.push(place(x));
      trace.y.push(y);
    }
  });
  return [...traces.values()];
}

// Outlined, so that the shortest bar still shows.
function bars(track, place, colour) {
  const pieceAt = (i) => {
    const [left, right, low, high] = [track.x[i], track.end[i], track.lane[i] - 0.35, track.lane[i] + 0.35];
    return [[left, low], [left, high], [right, high], [right, low], [left, low], [left, null]];
  };
  const style = (state) => ({ fill: "toself", fillcolor: colour(state), line: { color: colour(state), width: 1 } });
  return byState(track, place, pieceAt, style);
}

// The line changes colour half-way between two points. A point with no neighbour is a dot.
function curves(track, place, states) {
  const { x, y, state, joined } = track;
  const goesOn = (i) => joined[i] && state[i] === state[i - 1];
  const halfway = (i) => (joined[i] && !goesOn(i) ? [[(x[i - 1] + x[i]) / 2, (y[i - 1] + y[i]) / 2]] : []);
  const pieceAt = (i) => [...halfway(i), [x[i], y[i]], ...halfway(i + 1), ...(goesOn(i + 1) ? [] : [[x[i], null]])];
  const lines = byState(track, place, pieceAt, (of) => ({ line: { color: Plot.stateColour(of), width: 1.3 } }));

  const alone = (i) => (joined[i] || joined[i + 1] ? [] : [[x[i], y[i]]]);
  const dots = byState(track, place, alone, (of) => ({ mode: "markers", marker: { color: Plot.stateColour(of), size: 4 } }));

  const names = states.map((name) => shortened(name, 36));
  const hover = { x: x.map(place), y, text: state.map((of) => names[of]), hoverinfo: "x+y+text", line: { width: 0 } };
  return [...lines, ...dots, { name: "points", ...hover }];
}
