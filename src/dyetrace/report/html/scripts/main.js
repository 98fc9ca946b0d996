// Sets the page up, and follows its links: #episode=ID, and #episodes?FIELD=VALUE.

const MOST_ROWS = 14;
const drawings = [setUpWhere(), setUpDefenses(), setUpPaperCharts()];
const filterEpisodes = setUpEpisodes();
const drawAll = () => Promise.all(drawings.map((draw) => draw()));
document.querySelectorAll("[data-table]").forEach(offerTable);
document.querySelectorAll("#tables table").forEach(shorten);

function shorten(table) {
  const rows = table.tBodies[0].rows.length;
  if (rows <= MOST_ROWS) return;
  const toggle = button("", flip, { class: "unfold" });
  function flip() {
    toggle.textContent = table.classList.toggle("long") ? `Show all ${counted(rows, "row")}` : "Show fewer";
  }
  flip();
  table.parentElement.after(toggle);
}

function follow() {
  const id = location.hash.match(/^#episode=(\w+)$/)?.[1];
  if (PLACES.has(id)) return openEpisode(id);
  byId("episode").close();
  if (location.hash.startsWith("#episodes?")) {
    filterEpisodes(new URLSearchParams(location.hash.slice("#episodes?".length)));
    byId("episodes").scrollIntoView();
    byId("episodes").focus({ preventScroll: true });
  }
}

addEventListener("hashchange", follow);
// A link to where the page already is fires no event, though the filters may have changed since.
addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && follow());
// Not on "close": that event waits for the next frame, when the address may name another episode.
byId("episode").addEventListener("cancel", closeEpisode);
byId("episode").addEventListener("click", ({ target }) => target.id === "episode" && closeEpisode());
byId("theme").addEventListener("click", () => {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  drawAll();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
let drawnWidth = innerWidth;
addEventListener("resize", () => drawnWidth !== (drawnWidth = innerWidth) && drawAll());

drawAll().then(() => (document.body.dataset.ready = "true"));
follow();
