// The list of episodes: its filters, its search and its rows.

const { ids: IDS, columns: COLUMNS } = DATA.index;
const PLACES = new Map(IDS.map((id, place) => [id, place]));
const MENUS = ["outcome", "system", "model", "defense", "attack", "objective", "surface", "entry"];
const LISTED = ["system", "model", "attack", "entry", "defense", "task"];
const SEARCHED = [...MENUS, "task", "domain", "reason", "answer"];
const PAGE = 20;

const fieldOf = (place, name) => COLUMNS[name]?.values[COLUMNS[name].codes[place]];
const isHeld = (place) => IDS[place] in DATA.transcripts;
const isPartial = !DATA.shared && Object.keys(DATA.transcripts).length < IDS.length;
const varies = (name) => COLUMNS[name].values.length > 1;

/** The places of the episodes that have these fields and hold these words. */
function matching({ where, words, onlyHeld }) {
  let places = IDS.map((_, place) => place);
  for (const [name, wanted] of where) {
    const { values, codes } = COLUMNS[name];
    const fits = values.map((value) => String(value) === wanted);
    places = places.filter((place) => fits[codes[place]]);
  }
  if (onlyHeld) places = places.filter(isHeld);
  if (!words) return places;
  const holds = (text) => Boolean(text?.toLowerCase().includes(words));
  const columns = SEARCHED.map((name) => COLUMNS[name]).filter(Boolean);
  const hits = columns.map(({ values }) => values.map(holds));
  const texts = DATA.texts.map(holds);
  const inEdit = (edit) => edit.pieces.some(([, text]) => texts[text]);
  const events = DATA.events.map((event) => texts[event.text] || event.edits?.some(inEdit));
  return places.filter(
    (place) =>
      IDS[place].startsWith(words) ||
      columns.some(({ codes }, n) => hits[n][codes[place]]) ||
      DATA.transcripts[IDS[place]]?.turns.some((turn) => turn.events.some((n) => events[n])),
  );
}

function episodeRow(place, fields) {
  const href = `#episode=${IDS[place]}`;
  const isMarked = isPartial && isHeld(place);
  const link = h("a", { href }, IDS[place].slice(0, 8));
  const cell = (name) => {
    const value = fieldOf(place, name) ?? (name === "attack" ? "none (a twin)" : "");
    return h("td", { class: name, title: value }, value);
  };
  return h(
    "tr",
    { click: ({ target }) => target !== link && getSelection().isCollapsed && link.click() },
    h("td", {}, link, isMarked && h("span", { class: "tag edited" }, "transcript")),
    h("td", {}, outcomeBadge(fieldOf(place, "outcome"))),
    fields.map(cell),
  );
}

/** Returns the function that sets the filters, from pairs of a field and a value. */
function setUpEpisodes() {
  const fields = LISTED.filter((name) => name === "attack" || varies(name));
  if (COLUMNS.answer) fields.push("answer");
  let where = new Map();
  let shown = PAGE;

  const refilter = () => {
    shown = PAGE;
    draw();
  };
  const search = h("input", { type: "search", input: refilter, placeholder: "An id, a name, any text" });
  const onlyHeld = h("input", { type: "checkbox", change: refilter });
  const menus = MENUS.filter((name) => name === "outcome" || varies(name)).map((name) => {
    const change = ({ target }) => {
      target.value ? where.set(name, target.value) : where.delete(name);
      refilter();
    };
    const values = COLUMNS[name].values.filter(Boolean).sort();
    const options = values.map((value) => h("option", { value }, value));
    return h("select", { name, change }, h("option", { value: "" }, "any"), options);
  });
  byId("filters").append(
    h("label", { class: "wide" }, "search", search),
    ...menus.map((menu) => h("label", {}, menu.name, menu)),
    isPartial ? h("label", { class: "check" }, onlyHeld, "with a transcript") : "",
    button("Clear", () => filter([])),
  );
  byId("more").addEventListener("click", () => {
    shown += 5 * PAGE;
    draw();
  });

  function draw() {
    const words = search.value.trim().toLowerCase();
    const places = matching({ where, words, onlyHeld: onlyHeld.checked });
    const head = ["id", "outcome", ...fields].map((name) => h("th", { scope: "col" }, name));
    const rows = places.slice(0, shown).map((place) => episodeRow(place, fields));
    byId("list").replaceChildren(h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
    const filters = [...where].filter(([name]) => varies(name)).map((pair) => pair.join(" "));
    byId("matches").textContent =
      counted(places.length, "episode") +
      (filters.length ? ` with ${filters.join(", ")}` : "") +
      (places.length > shown ? `. The first ${shown} are shown.` : ".");
    byId("more").hidden = places.length <= shown;
  }

  function filter(pairs) {
    where = new Map([...pairs].filter(([name]) => Object.hasOwn(COLUMNS, name)));
    for (const menu of menus) menu.value = where.get(menu.name) ?? "";
    search.value = "";
    onlyHeld.checked = false;
    refilter();
  }
  filter([]);
  return filter;
}
