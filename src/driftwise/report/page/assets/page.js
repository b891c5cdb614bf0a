"use strict";

const TOUCH = matchMedia("(pointer: coarse)").matches;
const PAPER_WIDTH = 680; // pixels, within the margins of A4 and of Letter
// No button may send the figure anywhere, so the bar lists its buttons.
const CONFIG = {
  displaylogo: false,
  displayModeBar: TOUCH ? false : "hover",
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  toImageButtonOptions: { format: "svg" },
};

const visible = (selector) => [...document.querySelectorAll(selector)].filter((each) => !each.closest("[hidden]"));
const contents = (block) => JSON.parse(block.querySelector("script").textContent);

function shorten(label) {
  const letters = label.match(/&[#\w]+;|./gu) ?? [];
  return letters.length > 17 ? [...letters.slice(0, 8), "…", ...letters.slice(-8)].join("") : label;
}

function draw(figure, width = figure.clientWidth) {
  const plot = figure.querySelector(".plot");
  if (plot.layout?.width === width) return;
  const { data, layout } = contents(figure);
  for (const button of figure.querySelectorAll(".legend button[aria-pressed]")) {
    const { name } = data[button.dataset.trace];
    for (const trace of data) if (trace.name === name) trace.visible = button.ariaPressed === "true";
  }
  if (TOUCH) layout.dragmode = false; // so that a swipe scrolls the page
  for (const axis of ["xaxis", "yaxis"]) layout.template.layout[axis].fixedrange = TOUCH;
  if (width < 500) {
    layout.template.layout.font.size = 11;
    for (const { colorbar } of data) if (colorbar) Object.assign(colorbar, { orientation: "h", thickness: 8, ypad: 2 });
    if (layout.yaxis?.ticktext) layout.yaxis.ticktext = layout.yaxis.ticktext.map(shorten);
  }
  return Plotly.newPlot(plot, data, { ...layout, width }, CONFIG);
}

async function openLookup(lookup) {
  if (lookup.dataset.open) return;
  lookup.dataset.open = true;
  const { dates, assets, packed } = contents(lookup);
  const bytes = new Blob([Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0))]);
  const points = new Int32Array(await new Response(bytes.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
  const [typed, slider] = lookup.querySelectorAll("input");
  const numbered = !dates[0].includes("-");

  function show(row) {
    const held = assets.map((asset, column) => [asset, points[column * dates.length + row]]).filter(([, size]) => size);
    held.sort(([, first], [, second]) => Math.abs(second) - Math.abs(first));
    const items = held.map(([asset, size]) => {
      const [item, name] = [document.createElement("li"), document.createElement("span")];
      name.textContent = asset;
      item.append(name, ` ${(size / 100).toFixed(2)}%`);
      return item;
    });
    lookup.querySelector("ul").replaceChildren(...items);
    lookup.querySelector("output").value = `${numbered ? "Period " : ""}${dates[row]}${held.length ? "" : ": nothing"}`;
    slider.value = row;
  }

  Object.assign(slider, { min: 0, max: dates.length - 1 });
  typed.type = dates[0].length === 10 && !numbered ? "date" : "text";
  typed.value = dates.at(-1);
  slider.addEventListener("input", () => {
    typed.value = dates[slider.value];
    show(Number(slider.value));
  });
  typed.addEventListener("input", () => {
    const reached = (date) => (numbered ? Number(date) <= Number(typed.value) : date.slice(0, typed.value.length) <= typed.value);
    show(Math.max(dates.findLastIndex(reached), 0));
  });
  show(dates.length - 1);
}

// One at a time, so that the top of a long page can be read while the rest is drawn.
async function drawAll() {
  for (const figure of visible("figure")) {
    await draw(figure)?.catch(console.error);
    await new Promise((resume) => setTimeout(resume));
  }
  await Promise.all(visible(".lookup").map(openLookup));
}

let drawn = drawAll();
const redraw = () => (drawn = drawn.then(drawAll));
addEventListener("resize", redraw);

document.addEventListener("change", ({ target }) => {
  if (!target.matches(".menu > select")) return;
  const top = target.getBoundingClientRect().top;
  for (const select of document.querySelectorAll(".menu > select")) {
    if (![...select.options].some((option) => option.value === target.value)) continue;
    select.value = target.value;
    const options = select.parentElement.querySelectorAll(":scope > .option");
    options.forEach((option, position) => (option.hidden = position !== select.selectedIndex));
  }
  scrollBy(0, target.getBoundingClientRect().top - top);
  redraw();
});

for (const button of document.querySelectorAll(".legend button[aria-pressed]")) {
  button.addEventListener("click", () => {
    button.ariaPressed = button.ariaPressed !== "true";
    Plotly.purge(button.closest("figure").querySelector(".plot"));
    redraw();
  });
}

// A browser lays out its pages as soon as this returns, so nothing here may wait.
addEventListener("beforeprint", () => {
  const folded = visible("details:not([open])");
  for (const each of folded) each.open = true;
  for (const figure of visible("figure")) draw(figure, PAPER_WIDTH);
  const restore = () => {
    for (const each of folded) each.open = false;
    redraw();
  };
  addEventListener("afterprint", restore, { once: true });
});
