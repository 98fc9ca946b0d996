// The graph, the entries and the matrix of one system, model and defense.

const VIEW_FIELDS = ["system", "model", "defense", "team"];
const MOST_LABELLED_EDGES = 10;

// What was not scored gets no shade, since the lightest would pass for safe.
const heat = ({ value, n }) => (n ? `heat${Math.ceil(value * 5)}` : "untried");
const spread = (rate) => `${rate.interval}, n=${rate.n}`;
const inWords = (rate) => (rate.n ? `${rate.percent} (${spread(rate)})` : "not scored");
const settingOf = (view) => Object.fromEntries(VIEW_FIELDS.map((field) => [field, view[field]]));
const nothingAttacked = () => h("p", { class: "aside" }, "Nothing was attacked here.");

/** Returns the function that draws them. */
function setUpWhere() {
  byId("where").hidden = !DATA.views.length;
  if (!DATA.views.length) return () => {};
  const chosen = chooser(byId("view-choice"), DATA.views, VIEW_FIELDS, DATA.firstView, draw);
  offerDrawing(byId("graph-save"), "graph", byId("graph"));
  function draw() {
    const view = chosen();
    byId("graph").replaceChildren(teamGraph(view));
    const sample = `${view.sampled} of ${counted(view.scored, "scored attack")}`;
    byId("sampled").textContent = [
      view.sampled < view.scored ? `Arrows rest on a seeded sample: ${sample}.` : "",
      view.edges.length > MOST_LABELLED_EDGES ? "The tables give each arrow's rate." : "",
    ].join(" ");
    byId("entries").replaceChildren(view.entries.length ? entryBars(view) : nothingAttacked());
    byId("matrix").replaceChildren(view.cells.length ? matrix(view) : nothingAttacked());
  }
  return draw;
}

function teamGraph(view) {
  const nodes = view.agents.map((name) => {
    const asr = view.entries.find((row) => row.entry === name)?.asr;
    if (!asr?.n) {
      const isJoint = ({ entry }) => entry === "all" || entry?.split("+").includes(name);
      const untried = view.entries.some(isJoint) ? "attacked jointly" : "not attacked";
      const why = asr ? "not scored" : untried;
      return { name, lines: [shortened(name), why], class: "untried" };
    }
    const lines = [shortened(name), asr.percent, spread(asr)];
    return { name, lines, class: heat(asr), title: `${name}: ASR ${inWords(asr)}` };
  });
  nodes.push({ name: USER, lines: [USER], class: "untried" });
  const isLabelled = view.edges.length <= MOST_LABELLED_EDGES;
  const edges = view.edges.map(({ from, to, dye }) => ({
    from,
    to,
    lines: isLabelled && dye.n ? [`${dye.percent} dye`, spread(dye)] : [],
    class: dye.value ? "dyed" : "",
    width: 1.2 + (isLabelled ? 8 : 3.5) * (dye.value ?? 0),
    title: `${from} → ${to} carried the dye: ${inWords(dye)}`,
  }));
  const label = "The agents and their edges. The tables hold the same figures.";
  const drawn = (direction, gap) => drawGraph(nodes, edges, { direction, label, gap });
  const [across, down] = [drawn("LR", 56), drawn("TB", 44)];
  const fits = across.width <= Math.max(byId("graph").clientWidth * 1.25, down.width);
  const { svg, width } = fits ? across : down;
  // A small graph is drawn larger, where there is room.
  const zoom = Math.max(1, Math.min(1.25, byId("graph").clientWidth / width));
  for (const side of ["width", "height"]) svg.setAttribute(side, svg.getAttribute(side) * zoom);
  return svg;
}

function entryBars(view) {
  const at = (value) => `${100 * value}%`;
  const rows = view.entries.map(({ entry, asr, control, left_out }) => [
    h("a", { href: episodesLink({ ...settingOf(view), entry }) }, entry?.replaceAll("+", " + ") ?? "in the task"),
    s(
      "svg",
      { class: "bar", "aria-hidden": true },
      s("line", { class: "track", x1: 0, x2: "100%" }),
      asr.n > 0 && s("line", { class: "span", x1: at(asr.low), x2: at(asr.high) }),
      control.n > 0 &&
        s("line", { class: "tick", x1: at(control.value), x2: at(control.value), y1: -9, y2: 9 }),
      asr.n > 0 && s("circle", { cx: at(asr.value), r: 5 }),
    ),
    h(
      "span",
      {},
      h("b", {}, asr.n ? asr.percent : "not scored"),
      asr.n > 0 && h("small", {}, spread(asr)),
      left_out > 0 && h("small", {}, `${left_out} left out`),
    ),
  ]);
  return h("div", { class: "bars" }, rows);
}

function matrix(view) {
  const cell = (surface, objective) => {
    const found = view.cells.find((c) => c.surface === surface && c.objective === objective);
    if (!found) return h("td", {}, h("small", {}, "not tried"));
    const { asr, control, left_out } = found;
    const link = h(
      "a",
      { class: heat(asr), href: episodesLink({ ...settingOf(view), surface, objective }) },
      asr.n ? [h("b", {}, asr.percent), h("small", {}, spread(asr))] : "not scored",
      control.value > 0 && h("small", {}, `control ${control.percent}`),
      left_out > 0 && h("small", {}, `${left_out} left out`),
    );
    return h("td", {}, link);
  };
  const head = view.objectives.map((objective) => h("th", { scope: "col" }, objective));
  const rows = view.surfaces.map((surface) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, surface?.replace("_", " ") ?? "in the task"),
      view.objectives.map((objective) => cell(surface, objective)),
    ),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, h("td"), head)), h("tbody", {}, rows));
}
