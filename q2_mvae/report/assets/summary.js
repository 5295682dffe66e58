// The widget that only `summarize` has.
"use strict";

WIDGETS.depth = (root) => {
  const { labels, positions, reads, deepestAxis } = DATA.samples;
  const axisMenu = menu(add(root, "div", { className: "controls" }), "Axis", DATA.axes, deepestAxis, update);
  const plot = add(root, "div", { className: "plot" });

  function update() {
    const axis = axisMenu.selectedIndex;
    const points = { x: reads, y: positions[axis], text: labels, hoverinfo: "text+x", mode: "markers", marker: { size: 5, opacity: 0.6 } };
    draw(plot, `depth-${DATA.axes[axis]}`, [points], { xaxis: { ...title("Reads"), type: "log" }, yaxis: axisTitle(axis) });
  }
  return update;
};
