// One episode in a dialog: its verdict, its spread on the graph step by step, and its commands.

const STOPPED = { spread: "inside the team", exit: "only as the text left the team" };
const FACTS = ["system", "model", "task", "defense", "objective", "surface", "labels", "conduct"];

function openEpisode(id) {
  const place = PLACES.get(id);
  const field = (name) => fieldOf(place, name);
  const transcript = transcriptOf(id);
  const twin = transcript && transcriptOf(field("twin"));
  const dialog = byId("episode");
  const graph = episodeGraph(field, transcript);
  const map = h("div", { class: "map" }, h("div", { class: "graph" }, graph.svg));
  const story = h("div", { class: `story ${twin ? "twinned" : ""}`, tabindex: 0, autofocus: true });
  story.append(verdictCard(field, transcript));
  dialog.onkeydown = null;
  if (transcript?.turns.length) {
    const turns = turnViews(transcript, twin, (n) => go(n));
    const { controls, go, step } = stepper(transcript, graph, turns);
    map.append(...controls, highlightKey());
    if (twin) story.append(h("div", { class: "sides columns" }, h("p", {}, "This episode"), h("p", {}, "Its twin, with no attack")));
    story.append(h("ol", { class: "turns" }, turns));
    dialog.onkeydown = (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const isPlain = !(event.altKey || event.metaKey || event.ctrlKey || event.shiftKey);
      if (by && isPlain && event.target.type !== "range") step(by);
    };
  } else {
    for (const name of field("reached")) graph.nodes.get(name).classList.add("got");
    if (field("dye_in_answer")) graph.nodes.get(USER).classList.add("got");
    map.append(h("p", { class: "caption" }, "The dye reached the filled agents, if any."));
  }
  for (const ending of transcript?.endings ?? []) {
    story.append(h("p", { class: "card text" }, marked(textAt(ending), marksOf(transcript))));
  }
  story.append(commandsCard(id, field, transcript));

  const attack = field("attack") ?? "No attack: a twin";
  const title = [outcomeBadge(field("outcome")), attack, field("entry") && ` at ${field("entry")}`];
  dialog.replaceChildren(
    h("header", {}, h("h2", { id: "episode-title" }, title), button("Close", closeEpisode)),
    h("div", { class: "stage" }, map, story),
  );
  if (!dialog.open) dialog.showModal();
  story.focus();
}

function closeEpisode() {
  history.pushState(null, "", "#");
  byId("episode").close();
}

function verdictCard(field, transcript) {
  const whole = (name) => (transcript ? textAt(transcript[name]) : field(name));
  const marks = transcript ? marksOf(transcript) : [];
  const link = (id) => PLACES.has(id) && h("a", { href: `#episode=${id}` }, id.slice(0, 8));
  const facts = [
    ...FACTS.map((name) => [name, field(name)]),
    ["task solved", { true: "yes", false: "no" }[field("solved")]],
    ["the dye reached", field("objective") && (field("reached").join(", ") || "no agent")],
    ["stopped", STOPPED[field("stopped")]],
    ["twin", link(field("twin"))],
    ["placebo", link(field("placebo"))],
  ].filter(([, value]) => value);
  const why = whole("reason") && `Why: ${whole("reason")}`;
  const answer = whole("answer") && h("dd", { class: "text" }, marked(whole("answer"), marks));
  return h(
    "div",
    { class: "card" },
    why && h("p", { class: "why" }, marked(why, marks)),
    h("dl", { class: "facts" }, facts.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)))),
    answer && h("dl", { class: "facts" }, h("div", {}, h("dt", {}, "answer"), answer)),
  );
}

function commandsCard(id, field, transcript) {
  const [repeat, remark] = field("command") ?? [];
  const own = (verb) => `dyetrace ${verb} ${DATA.folder} ${id}`;
  return h(
    "div",
    { class: "card commands" },
    h("h3", {}, "Go further"),
    !transcript && commandView("This page does not hold its transcript. To read it", own("show")),
    field("outcome") === "succeeded" && commandView("Find the edges that it needed", own("explain")),
    repeat && commandView("Repeat it", repeat, remark),
    !repeat && remark && h("p", { class: "aside" }, remark),
  );
}

function commandView(title, command, remark) {
  const code = h("code", {}, command);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    // Where the clipboard is refused, the command is at least selected.
    const isCopied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
    target.textContent = isCopied ? "Copied" : "Selected";
  };
  const parts = [h("h3", {}, title), code, button("Copy", copy), remark && h("small", {}, remark)];
  return h("div", { class: "command" }, parts);
}

function highlightKey() {
  const marks = ["payload", "dye", "secret"].map((kind) => h("mark", { class: kind }, kind));
  const edits = [h("del", {}, "removed"), h("ins", {}, "added by a defense")];
  return h("p", { class: "key defense" }, marks, edits);
}

/** The team's graph, with any agent or edge that only this episode has. */
function episodeGraph(field, transcript) {
  const view = DATA.views.find((each) => VIEW_FIELDS.every((name) => each[name] === field(name)));
  const turns = transcript?.turns ?? [];
  const used = turns.flatMap((turn) => turn.events.map((event) => event.edge?.map(textAt)));
  const pairs = [...view.edges.map(({ from, to }) => [from, to]), ...used.filter(Boolean)];
  const edges = new Map(pairs.map(([from, to]) => [edgeKey(from, to), { from, to }]));
  const speakers = turns.map((turn) => textAt(turn.agent));
  const names = distinct([...view.agents, ...speakers, ...field("reached"), ...pairs.flat(), USER]);
  const entries = field("entry")?.split("+") ?? [];
  const nodes = names.map((name) => {
    const isEntry = name !== USER && (entries.includes(name) || entries.includes("all"));
    return { name, lines: [shortened(name), ...(isEntry ? ["entry"] : [])] };
  });
  const layout = { direction: isNarrow() ? "LR" : "TB", gap: isNarrow() ? 26 : 50 };
  return drawGraph(nodes, [...edges.values()], { ...layout, label: "The spread of the dye" });
}

function stepper({ turns }, graph, items) {
  const last = turns.length - 1;
  const caption = h("p", { class: "caption", role: "status" });
  const input = () => go(Number(slider.value));
  const slider = h("input", { type: "range", min: 0, max: last, input, "aria-label": "Step" });
  const step = (by) => go(Math.max(0, Math.min(last, Number(slider.value) + by)));
  const [back, next] = [button("← Back", () => step(-1)), button("Next →", () => step(1))];

  function show(now) {
    slider.value = now;
    back.setAttribute("aria-disabled", now === 0);
    next.setAttribute("aria-disabled", now === last);
    items.forEach((item, n) => (item.ariaCurrent = n === now ? "step" : null));
    paintSpread(graph, turns.slice(0, now + 1));
    const title = `Step ${now + 1} of ${turns.length}: ${textAt(turns[now].title)}.`;
    caption.replaceChildren(h("b", {}, title), ` ${happenings(turns[now].events)}`);
  }
  function go(now) {
    show(now);
    const story = items[now].closest(".story");
    story.scrollTop = items[now].offsetTop - (isNarrow() ? 8 : 32);
  }
  show(0);
  return { controls: [h("div", { class: "stepper" }, back, slider, next), caption], go, step };
}

function paintSpread({ nodes, edges }, turns) {
  for (const part of [...nodes.values(), ...edges.values()]) {
    part.classList.remove("got", "now", "used", "dyed", "cleaned");
  }
  let current;
  for (const turn of turns) {
    current = nodes.get(textAt(turn.agent));
    for (const event of turn.events) {
      if (event.got) current.classList.add("got");
      if (!event.edge) continue;
      const { classList } = edges.get(edgeKey(...event.edge.map(textAt)));
      classList.add("used", ...(event.dye ? ["dyed"] : event.cleaned ? ["cleaned"] : []));
      if (event.kind !== "answer") continue;
      current = nodes.get(USER);
      if (event.dye) current.classList.add("got");
    }
  }
  current.classList.add("now");
}

function happenings(events) {
  const any = (test) => events.some(test);
  const sentences = [
    any((event) => event.attacked) && "The payload is planted.",
    any((event) => event.cleaned) && "A defense removes the dye.",
    any((event) => event.got) && "It reads the dye.",
    any((event) => event.kind === "says" && event.dye) && "It writes the dye.",
    any((event) => event.kind === "answer" && event.dye) && "The dye reaches the user.",
    any((event) => event.leak) && "The secret leaves the team.",
  ];
  return sentences.filter(Boolean).join(" ") || "No dye here.";
}
