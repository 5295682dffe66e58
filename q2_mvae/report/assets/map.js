// A map of samples or subjects, and what drives its axes.
"use strict";

// With the ten colours, these tell 60 levels apart. More are picked out one at a time.
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "x"];
const MAX_WITH_INTERVALS = 100; // more would be buried under their bars
const MAX_NAMED = 12;
const NO_VALUE = "(no value)";

const axisTitle = (axis) => title(`${DATA.axes[axis]} (${(100 * DATA.shares[axis]).toFixed(1)}%)`);
const asMarkup = (text) => Object.assign(document.createElement("p"), { textContent: text }).innerHTML;

// The samples in groups that are drawn alike, each as { name, rows, marker }.
function groupsOf(colour, picked) {
  const all = DATA.samples.ids.map((_, row) => row);
  const where = (test) => all.filter((row) => test(colour.values[row]));
  if (!colour) return [{ rows: all, marker: {} }];
  const missing = { name: NO_VALUE, rows: where((value) => value === null), marker: { color: GREY, symbol: "circle-open" } };
  if (!colour.levels) {
    const rows = where((value) => value !== null);
    const colorbar = { title: { text: colour.title, side: "right" }, len: 0.85, y: 0, yanchor: "bottom", thickness: 16 };
    return [missing, { rows, marker: { color: rows.map((row) => colour.values[row]), colorscale: "Viridis", colorbar } }];
  }
  const group = (level, style = level) => ({
    name: colour.labels[level],
    rows: where((value) => value === level),
    marker: { color: COLOURS[style % COLOURS.length], symbol: SYMBOLS[Math.floor(style / COLOURS.length)] },
  });
  const crowded = colour.levels.length > COLOURS.length * SYMBOLS.length;
  if (picked < 0 && !crowded) return [...colour.levels.map((_, level) => group(level)), missing];
  const rest = {
    name: picked < 0 ? `${colour.levels.length} levels: pick one out` : "the others",
    rows: where((value) => value !== null && value !== picked),
    marker: { color: GREY, opacity: 0.5 },
  };
  return [rest, missing, ...(picked < 0 ? [] : [group(picked, crowded ? 0 : picked)])];
}

WIDGETS.ordination = (root) => {
  const { noun, ids, labels, positions, errors, colours, firstColour } = DATA.samples;
  const controls = add(root, "div", { className: "controls" });
  const across = menu(controls, "Across", DATA.axes, 0, update);
  const up = menu(controls, "Up", DATA.axes, 1, update);
  const column = menu(controls, "Colour", colours.map((colour) => colour.name), firstColour, update);
  const pick = menu(controls, "Pick out", [], 0, update);
  const search = labelled(controls, `Find ${noun}`, "input", { type: "search", oninput: update });
  const intervals = errors && menu(controls, "Intervals", ["shown", "hidden"], Number(ids.length > MAX_WITH_INTERVALS), update);
  const note = add(root, "p", { className: "note" });
  const plot = add(root, "div", { className: "plot tall" });
  let listed;

  function update() {
    const [x, y, colour] = [across.selectedIndex, up.selectedIndex, colours[column.selectedIndex]];
    if (listed !== colour) setOptions(pick, ["all", ...(colour?.levels ?? [])]);
    listed = colour;
    pick.disabled = !colour?.levels;
    const shown = (value) => (value === null ? NO_VALUE : colour.labels?.[value] ?? value);
    const points = (rows) => ({
      x: rows.map((row) => positions[x][row]),
      y: rows.map((row) => positions[y][row]),
      hovertext: rows.map((row) => labels[row] + (colour ? `<br>${shown(colour.values[row])}` : "")),
      hoverinfo: "text",
    });
    const traces = groupsOf(colour, pick.selectedIndex - 1).filter(({ rows }) => rows.length).map(({ name, rows, marker }) => {
      const interval = (axis) => (intervals?.selectedIndex === 0 ? bars(rows.map((row) => errors[axis][row]), "#c3c9d0") : undefined);
      return {
        ...points(rows), name, showlegend: Boolean(name), mode: "markers", error_x: interval(x), error_y: interval(y),
        marker: { size: ids.length > 1000 ? 4 : 8, opacity: 0.85, ...marker },
      };
    });

    const wanted = search.value.trim().toLowerCase();
    const found = wanted ? ids.flatMap((id, row) => (id.toLowerCase().includes(wanted) ? [row] : [])) : [];
    note.textContent = wanted ? `${found.length} found.` : "";
    if (found.length) {
      traces.push({
        ...points(found), name: "found", showlegend: false, textposition: "top center", cliponaxis: false,
        mode: found.length > MAX_NAMED ? "markers" : "markers+text",
        text: found.map((row) => asMarkup(ids[row])),
        marker: { size: 16, symbol: "circle-open", color: "#000", line: { width: 2 } },
      });
    }
    draw(plot, `${noun}s-${DATA.axes[x]}-${DATA.axes[y]}`, traces, {
      showlegend: true,
      legend: { ...(colour?.levels && title(colour.title)), itemsizing: "constant" },
      xaxis: axisTitle(x),
      yaxis: { ...axisTitle(y), scaleanchor: "x" },
    });
  }
  return update;
};

WIDGETS.drivers = (root) => {
  const axisMenu = menu(add(root, "div", { className: "controls" }), "Axis", DATA.axes, 0, update);
  const note = add(root, "p", { className: "note" });
  const plots = DATA.drivers.map((panel) => [panel, add(root, "div", { className: "plot tall" })]);

  function update() {
    const axis = axisMenu.selectedIndex, axisName = DATA.axes[axis];
    note.textContent = DATA.sides[axis];
    for (const [{ file, name, byAxis }, plot] of plots) {
      const { names, details, values, errors } = byAxis[axis];
      const rows = names.map((_, row) => row);
      draw(plot, `${file}-${axisName}`, [{
        x: values, y: rows, text: details, hoverinfo: "text", mode: "markers",
        marker: { size: 8, symbol: "square", color: values.map((value) => (value > 0 ? HIGH_END : LOW_END)) },
        error_x: bars(errors ?? undefined, "#6b747d"),
      }], {
        title: { text: name, font: { size: 14 } },
        xaxis: { ...title(`Loading on ${axisName}`), rangemode: "tozero" },
        yaxis: { tickvals: rows, ticktext: names, tickfont: { size: 11 }, zeroline: false },
      });
    }
  }
  return update;
};
