// The widgets of `trajectories`: groups' curves over their subjects' lines.
"use strict";

function coursesWidget(root, menuName, panels) {
  const { names, labels, unit, times, subjects, groups, values, means, margins } = panels;
  const controls = add(root, "div", { className: "controls" });
  const choice = menu(controls, menuName, names, 0, update);
  const lines = menu(controls, `Subjects by ${menuName.toLowerCase()}`, ["shown", "hidden"], 0, update);
  const plot = add(root, "div", { className: "plot tall" });
  const colourOf = (group) => (group < 0 ? GREY : COLOURS[group % COLOURS.length]);

  // One trace for a whole group, with a gap between one subject and the next.
  function subjectLines(group, column) {
    const rows = groups.flatMap((own, row) => (own !== group ? [] : subjects[row] === subjects[row + 1] ? [row] : [row, null]));
    const at = (list) => rows.map((row) => (row === null ? null : list[row]));
    return {
      x: at(times), y: at(values[column]), text: at(subjects), hoverinfo: "text", mode: "lines+markers", opacity: 0.3,
      line: { color: colourOf(group), width: 1 }, marker: { size: 3 }, showlegend: false, legendgroup: group,
    };
  }

  function meanWithBand(name, group, column) {
    const mean = means[group][column], margin = margins[group][column];
    const sampled = mean.flatMap((value, stage) => (value === null ? [] : [stage]));
    const x = sampled.map((stage) => DATA.times[stage]);
    const edge = (sign) => sampled.map((stage) => mean[stage] + sign * margin[stage]);
    return [
      {
        x: [...x, ...[...x].reverse()], y: [...edge(1), ...edge(-1).reverse()], fill: "toself", fillcolor: `${colourOf(group)}33`,
        mode: "none", hoverinfo: "skip", showlegend: false, legendgroup: group,
      },
      { x, y: edge(0), name, mode: x.length > 1 ? "lines" : "markers", line: { color: colourOf(group), width: 3 }, legendgroup: group },
    ];
  }

  function update() {
    const column = choice.selectedIndex;
    const thin = lines.selectedIndex ? [] : [...new Set(groups)].map((group) => subjectLines(group, column));
    const thick = DATA.groups.flatMap((name, group) => meanWithBand(name, group, column));
    draw(plot, `courses-by-${menuName.toLowerCase()}`, [...thin, ...thick], {
      showlegend: true, title: { text: labels[column], font: { size: 14 } }, xaxis: title(DATA.time), yaxis: title(unit),
    });
  }
  return update;
}

WIDGETS.byAxis = (root) => coursesWidget(root, "Axis", DATA.byAxis);
WIDGETS.byFeature = (root) => coursesWidget(root, "Feature", DATA.byFeature);
