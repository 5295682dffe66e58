// What every page draws with. Text bound for a plot arrives already escaped.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const WIDGETS = {}; // a page's own script adds to these
const COLOURS = ["#2a6fb0", "#e07b1a", "#2f9e62", "#c93c3c", "#8659b5", "#8a5a44", "#d663ae",
  "#1aa9bd", "#a3a326", "#1c2530"];
const GREY = "#b6bdc4";
const LOW_END = "#0f5f66", HIGH_END = "#8c1d5b"; // not among the samples' colours

// Whole numbers such as 200 and 1,000. Left alone, a log axis shows the bare digits 2 and 5.
function logTicks(traces, key) {
  const values = traces.flatMap((trace) => trace[key]).filter((value) => value > 0);
  const logs = values.map(Math.log10).sort((a, b) => a - b);
  const span = logs.at(-1) - logs[0];
  if (!(span > 0.7)) return {};
  const tickvals = [];
  for (let power = Math.floor(logs[0]); power <= logs.at(-1); power++) {
    for (const digit of span > 3 ? [1] : [1, 2, 5]) tickvals.push(digit * 10 ** power);
  }
  return { tickvals, ticktext: tickvals.map((value) => value.toLocaleString("en", { maximumSignificantDigits: 1 })) };
}

// The same for every drawing: two in a row with different ones send plotly.js round for ever.
const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [[{
    name: "Save as SVG",
    icon: Plotly.Icons.camera,
    click: (plot) => Plotly.downloadImage(plot, { format: "svg", filename: plot.dataset.file }),
  }, "resetScale2d"]],
};

function draw(element, file, traces, layout) {
  element.dataset.file = file;
  const axis = (own = {}, key) => ({
    automargin: true, gridcolor: "#edf0f3", zerolinecolor: "#c9cfd6",
    ...(own.type === "log" && logTicks(traces, key)), ...own,
  });
  Plotly.react(element, traces, {
    colorway: COLOURS,
    font: { family: "system-ui, sans-serif", size: 12 },
    margin: { t: 30, r: 10, b: 45, l: 60 },
    hovermode: "closest",
    hoverlabel: { align: "left" },
    ...layout,
    xaxis: axis(layout.xaxis, "x"),
    yaxis: axis(layout.yaxis, "y"),
  }, CONFIG);
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function labelled(controls, name, tag, properties) {
  return add(add(controls, "label", { textContent: name }), tag, { name, autocomplete: "off", ...properties });
}

function setOptions(select, options, first = 0) {
  select.replaceChildren(...options.map((option) => new Option(option)));
  select.selectedIndex = Math.min(first, options.length - 1);
}

function menu(controls, name, options, first, onchange) {
  const select = labelled(controls, name, "select", { onchange });
  setOptions(select, options, first);
  return select;
}

const title = (text) => ({ title: { text } });
const bars = (array, color) => array && { type: "data", array, color, thickness: 1, width: 0 };

// A widget builds its controls, and returns the function that draws what they say.
function drawPage() {
  const roots = [...document.querySelectorAll("[data-widget]")].filter((root) => root.dataset.widget);
  const updates = roots.map((root) => WIDGETS[root.dataset.widget](root));
  for (const source of document.querySelectorAll(".plot > script")) {
    const { file, data, layout } = JSON.parse(source.textContent);
    if (layout.height) source.parentElement.style.height = `${layout.height}px`;
    draw(source.parentElement, file, data, layout);
  }
  // This fires on Back too, after the browser has put back any choices that it remembers.
  window.addEventListener("pageshow", () => updates.forEach((update) => update()));
}
