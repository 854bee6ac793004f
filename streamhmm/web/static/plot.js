// Plotly in the page's theme. A classic script, so that a report can inline it.
const Plot = {
  colour: (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim(),

  stateColour: (state) => Plot.colour(`state-${state % 8}`),

  faded(hex, opacity) {
    const [red, green, blue] = hex.match(/\w\w/g).map((pair) => parseInt(pair, 16));
    return `rgba(${red},${green},${blue},${opacity})`;
  },

  // Plotly reads tags and entities in every label, so users' text must pass through here.
  text: (text) =>
    String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"),

  draw(element, traces, layout) {
    const [ink, muted, line, card] = ["ink", "muted", "line", "card"].map(Plot.colour);
    const axis = { gridcolor: line, linecolor: line, zeroline: false };
    const theme = {
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: muted },
      hoverlabel: { bgcolor: card, bordercolor: line, font: { color: ink } },
      margin: { l: 48, r: 8, t: 8, b: 36 },
      showlegend: false,
      xaxis: axis,
      yaxis: axis,
    };
    const config = { displayModeBar: false, responsive: true };
    return Plotly.react(element, traces, { template: { layout: theme }, ...layout }, config);
  },
};
