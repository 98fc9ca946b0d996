// Vega-Lite charts, in the page's colours.

// Okabe and Ito's hues, which colour-blind readers tell apart. Each series has a shape too.
const LIGHT_SERIES = ["#b0128f", "#0072b2", "#c47f00", "#009e73", "#55515e", "#d55e00", "#3fa0d8"];
const DARK_SERIES = ["#f57ddb", "#56b4e9", "#e69f00", "#2fc79b", "#c9c5d3", "#f0793a", "#f0e442"];
const views = new Map();

function isDark() {
  const { theme } = document.documentElement.dataset;
  return theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function chartConfig(holder) {
  const { color: ink, borderTopColor: line, fontFamily } = getComputedStyle(holder.closest(".card"));
  const soft = getComputedStyle(byId("holds")).color;
  const text = { labelColor: soft, labelFontSize: 12, titleColor: soft, titleFontSize: 12 };
  const isNarrow = holder.clientWidth < 420;
  const legend = { orient: "bottom", columns: isNarrow ? 1 : 2 };
  return {
    background: null,
    font: fontFamily,
    view: { stroke: null },
    range: { category: isDark() ? DARK_SERIES : LIGHT_SERIES },
    axis: { ...text, gridColor: line, domainColor: line, tickColor: line, titleFontWeight: 400 },
    axisYDiscrete: { labelColor: ink, labelPadding: 10, labelLimit: holder.clientWidth * 0.42 },
    legend: { ...text, ...legend, labelLimit: holder.clientWidth * 0.55 },
    header: { ...text, labelColor: ink },
  };
}

async function drawChart(holder, spec) {
  views.get(holder)?.finalize();
  const fitted = { width: holder.clientWidth, autosize: { type: "fit-x", contains: "padding" } };
  const size = spec.facet ? { columns: Math.max(1, Math.floor(holder.clientWidth / 400)) } : fitted;
  const config = chartConfig(holder);
  const compiled = vegaLite.compile({ ...structuredClone(spec), ...size, title: undefined, config });
  const view = new vega.View(vega.parse(compiled.spec), { renderer: "svg", container: holder });
  views.set(holder, view);
  await view.runAsync();
}

/** Returns the function that draws them. */
function setUpDefenses() {
  if (!DATA.defenseCharts.length) return async () => {};
  const fields = ["system", "model"];
  const chosen = chooser(byId("defense-choice"), DATA.defenseCharts, fields, DATA.firstView, draw);
  const holders = ["plane", "rates"].map((name) => {
    const holder = byId(name).querySelector(".chart");
    offerDrawing(byId(name).querySelector(".save"), `defenses-${name}`, holder);
    return [name, holder];
  });
  async function draw() {
    for (const [name, holder] of holders) {
      byId(name).hidden = !chosen()[name];
      if (chosen()[name]) await drawChart(holder, chosen()[name]);
    }
  }
  return draw;
}

/** Returns the function that draws them. */
function setUpPaperCharts() {
  const holders = DATA.paperCharts.map((spec, n) => {
    const [holder, save] = [h("div", { class: "chart" }), h("div", { class: "save" })];
    const heading = h("div", { class: "heading" }, h("h3", {}, spec.title), save);
    const isEmpty = !spec.data.values.length;
    byId("plots").append(h("figure", { class: "card", hidden: isEmpty }, heading, holder));
    offerDrawing(save, `plot-${n + 1}`, holder);
    return isEmpty ? null : holder;
  });
  return () => Promise.all(holders.map((each, n) => each && drawChart(each, DATA.paperCharts[n])));
}
