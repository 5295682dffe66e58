// The widgets of `differential`.
"use strict";

let showFeature; // set by the plot of observed values, for the forest plot to call

function drawForest(plot, file, { names, details, values, errors, sure, shares }, rowHeight) {
  const rows = names.map((_, row) => row);
  const range = [-0.7, rows.length - 0.3];
  plot.style.height = `${90 + rowHeight * rows.length}px`;
  const points = {
    x: values, y: rows, text: details, hoverinfo: "text", mode: "markers", error_x: bars(errors, "#6b747d"),
    marker: {
      size: 9,
      symbol: sure.map((filled) => (filled ? "square" : "square-open")),
      color: values.map((value) => (value > 0 ? HIGH_END : LOW_END)),
    },
  };
  const ticks = (ticktext) => ({ tickvals: rows, ticktext, tickfont: { size: 11 }, zeroline: false, range });
  draw(plot, file, [points, ...(shares ? [{ x: [], y: [], yaxis: "y2" }] : [])], {
    showlegend: false,
    height: 90 + rowHeight * rows.length,
    xaxis: { ...title("Change in log-ratio"), rangemode: "tozero" },
    yaxis: ticks(names),
    ...(shares && { yaxis2: { ...ticks(shares), ...title("Share of the reads"), overlaying: "y", side: "right", automargin: true, showgrid: false } }),
  });
}

WIDGETS.features = (root) => {
  const comparison = menu(add(root, "div", { className: "controls" }), "Features for", DATA.comparisons, 0, update);
  const plot = add(root, "div", { className: "plot" });

  function update() {
    const forest = DATA.features[comparison.selectedIndex];
    drawForest(plot, "features", forest, 22);
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", ({ points }) => showFeature(forest.features[points[0].pointIndex]));
  }
  return update;
};

function nodesWidget(root, kind, menuName, rowHeight) {
  const tested = DATA.comparisons.filter((name) => name in DATA[kind]);
  const comparison = menu(add(root, "div", { className: "controls" }), menuName, tested, 0, update);
  const plot = add(root, "div", { className: "plot" });

  function update() {
    drawForest(plot, kind, DATA[kind][tested[comparison.selectedIndex]], rowHeight);
  }
  return update;
}

WIDGETS.clades = (root) => nodesWidget(root, "clades", "Clades for", 26);
WIDGETS.balances = (root) => nodesWidget(root, "balances", "Balances for", 40);

WIDGETS.observed = (root) => {
  const { column, levels, positions, samples, names, labels, order, starts, rows, logs, logSteps } = DATA.observed;
  const controls = add(root, "div", { className: "controls" });
  const feature = menu(controls, "Feature", order.map((index) => names[index]), 0, update);
  const search = labelled(controls, "Find feature", "input", { type: "search", oninput: find });
  const note = add(root, "p", { className: "note" });
  const plot = add(root, "div", { className: "plot" });
  const jitter = (row) => (levels.length ? ((row * 0.618) % 1) * 0.5 - 0.25 : 0);

  showFeature = (index) => {
    feature.selectedIndex = order.indexOf(index);
    update();
    plot.scrollIntoView({ block: "nearest" });
  };

  function find() {
    const wanted = search.value.trim().toLowerCase();
    const found = order.filter((index) => names[index].toLowerCase().includes(wanted));
    note.textContent = wanted ? `${found.length} found.` : "";
    if (found.length) showFeature(found[0]);
  }

  function update() {
    const index = order[feature.selectedIndex];
    const own = (values) => values.slice(starts[index], starts[index + 1]);
    const held = own(rows), heights = own(logs).map((log) => log / logSteps), holds = new Set(held);
    const lacking = samples.map((_, row) => row).filter((row) => !holds.has(row));
    const lowest = Math.floor(heights.reduce((a, b) => Math.min(a, b), -1));
    const none = lowest - 0.6; // a log scale has no place for zeros, so they get a row of their own
    const powers = Array.from({ length: 1 - lowest }, (_, step) => lowest + step);
    const points = (which, y, symbol) => ({
      x: which.map((row) => positions[row] + jitter(row)), y, text: which.map((row) => samples[row]), hoverinfo: "text", mode: "markers",
      marker: { size: 6, opacity: 0.65, symbol, color: which.map((row) => COLOURS[levels.length && positions[row] % COLOURS.length]) },
    });
    const inLevel = (which, level) => which.filter((row) => positions[row] === level).length;
    const ticktext = levels.map((name, level) => `${name}<br>in ${inLevel(held, level)} of ${inLevel(held, level) + inLevel(lacking, level)}`);
    draw(plot, "observed", [points(held, heights, "circle"), points(lacking, lacking.map(() => none), "circle-open")], {
      showlegend: false,
      title: { text: labels[index], font: { size: 14 } },
      xaxis: { ...title(column), zeroline: false, ...(levels.length && { tickvals: levels.map((_, level) => level), ticktext }) },
      yaxis: {
        ...title("Share of the reads"), zeroline: false,
        tickvals: [none, ...powers],
        ticktext: ["none", ...powers.map((power) => `${(10 ** (power + 2)).toLocaleString("en", { maximumSignificantDigits: 1 })}%`)],
      },
    });
  }
  return update;
};
