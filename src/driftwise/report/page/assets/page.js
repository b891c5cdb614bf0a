"use strict";

// No button may send the figure anywhere, so the bar lists its buttons.
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]] };

function draw(figure) {
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
  return Plotly.newPlot(figure.querySelector(".plot"), data, layout, CONFIG);
}

for (const select of document.querySelectorAll(".choice select")) {
  select.addEventListener("change", () => {
    const figures = select.parentElement.querySelectorAll("figure");
    for (const [position, figure] of figures.entries()) {
      Plotly.purge(figure.querySelector(".plot"));
      figure.hidden = position !== select.selectedIndex;
    }
    draw(figures[select.selectedIndex]);
  });
}

// One at a time, so that the top of a long page can be read while the rest is drawn.
const drawn = (async () => {
  for (const figure of document.querySelectorAll("figure")) {
    if (figure.hidden) continue;
    await draw(figure).catch(console.error);
    await new Promise((resume) => setTimeout(resume));
  }
})();
