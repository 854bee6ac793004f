// Draws the charts from the page's data, and again when the colour scheme changes.
const report = JSON.parse(document.getElementById("data").textContent);
const chooser = document.querySelector("#readings select");

function shortened(text, most = 14) {
  const letters = [...text];
  return Plot.text(letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text);
}

function add(parent, name, properties) {
  return parent.appendChild(Object.assign(document.createElement(name), properties));
}

const channelCharts = report.channels.map(({ name, outside }) => {
  const figure = add(document.querySelector("#distributions .columns"), "figure");
  add(figure, "h3", { textContent: name });
  const chart = add(figure, "div");
  if (outside) add(figure, "p", { className: "muted", textContent: `${outside.toLocaleString("en")} more off the scale` });
  return chart;
});
document.getElementById("distributions").hidden = !channelCharts.length;

function drawSensor() {
  const sensor = report.sensors[chooser.selectedIndex];
  document.getElementById("thinned").hidden = !sensor.thinned;
  return drawTimeline(document.getElementById("timeline"), sensor, report.states);
}

async function drawAll() {
  document.body.ariaBusy = "true";
  await drawSensor();
  await drawStays(document.getElementById("stay-chart"), report.stays, report.states);
  for (const [i, chart] of channelCharts.entries()) await drawChannel(chart, report.channels[i], report.states);
  document.body.ariaBusy = "false";
}

for (const { key } of report.sensors) add(chooser, "option", { textContent: key });
chooser.parentElement.hidden = report.sensors.length < 2;
chooser.addEventListener("change", drawSensor);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
