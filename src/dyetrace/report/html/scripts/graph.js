// A graph of agents, laid out by dagre and drawn as SVG.

const USER = "user";
const LONGEST_NAME = 26;
const LINE = 20;
const ARROW = 11;

const shortened = (name) =>
  [...name].length > LONGEST_NAME ? `${[...name].slice(0, LONGEST_NAME - 1).join("")}…` : name;
const widthOf = (lines) => Math.max(...lines.map((line, n) => line.length * (n ? 6.6 : 8.4)));
const edgeKey = (from, to) => JSON.stringify([from, to]);

/**
 * Nodes are {name, lines, class, title}, and edges {from, to, lines, class, width, title}.
 * Returns the drawing, with its nodes by name and its edges by `edgeKey`.
 */
function drawGraph(nodes, edges, { direction, label, gap }) {
  const layout = new dagre.graphlib.Graph();
  const edgesep = edges.length > 2 * nodes.length ? 12 : 20;
  layout.setGraph({ rankdir: direction, ranksep: gap, nodesep: 22, edgesep, marginx: 8, marginy: 8 });
  // dagre keeps its nodes in plain objects, where a name such as __proto__ would be no key.
  const ids = new Map(nodes.map((node, place) => [node.name, `n${place}`]));
  for (const { name, lines } of nodes) {
    const width = Math.max(name === USER ? 64 : 100, widthOf(lines) + 28);
    layout.setNode(ids.get(name), { width, height: lines.length * LINE + 20 });
  }
  for (const { from, to, lines = [] } of edges) {
    const size = lines.length ? { width: widthOf(lines), height: lines.length * 16 } : {};
    layout.setEdge(ids.get(from), ids.get(to), { ...size, labelpos: "r", labeloffset: 8 });
  }
  dagre.layout(layout);

  const drawnEdges = new Map(
    edges.map((edge) => {
      const placed = layout.edge(ids.get(edge.from), ids.get(edge.to));
      return [edgeKey(edge.from, edge.to), drawEdge(edge, placed)];
    }),
  );
  const drawnNodes = new Map(
    nodes.map((node) => [node.name, drawNode(node, layout.node(ids.get(node.name)))]),
  );
  const [width, height] = ["width", "height"].map((side) => Math.ceil(layout.graph()[side]));
  const attributes = { width, height, viewBox: `0 0 ${width} ${height}`, role: "img" };
  const parts = [...drawnEdges.values(), ...drawnNodes.values()];
  const svg = s("svg", { ...attributes, "aria-label": label }, parts);
  return { svg, width, nodes: drawnNodes, edges: drawnEdges };
}

function drawLines(lines, { x, y }, height) {
  const top = y - ((lines.length - 1) * height) / 2;
  return lines.map((line, n) => s("text", { x, y: top + n * height, class: `line${n}` }, line));
}

function drawNode(node, box) {
  const { x, y, width, height } = box;
  const rx = node.name === USER ? height / 2 : 10;
  return s(
    "g",
    { class: `node ${node.name === USER ? "user" : ""} ${node.class ?? ""}` },
    s("title", {}, node.title ?? node.name),
    s("rect", { x: x - width / 2, y: y - height / 2, width, height, rx }),
    drawLines(node.lines, box, LINE + 2),
  );
}

function drawEdge(edge, placed) {
  const width = edge.width ?? 1.5;
  const [start, ...bends] = placed.points;
  const tip = bends.pop();
  const last = bends.at(-1) ?? start;
  const angle = Math.atan2(tip.y - last.y, tip.x - last.x);
  const size = ARROW + width / 2;
  const end = { x: tip.x - Math.cos(angle) * (size - 1), y: tip.y - Math.sin(angle) * (size - 1) };
  // Each bend is the control point of a curve that runs on to halfway to the next.
  const curves = bends.map((bend, n) => {
    const next = bends[n + 1];
    const to = next ? { x: (bend.x + next.x) / 2, y: (bend.y + next.y) / 2 } : end;
    return `Q${bend.x} ${bend.y} ${to.x} ${to.y}`;
  });
  return s(
    "g",
    { class: `edge ${edge.class ?? ""}` },
    s("title", {}, edge.title ?? `${edge.from} → ${edge.to}`),
    s("path", { d: `M${start.x} ${start.y}${curves.join("")}L${end.x} ${end.y}`, "stroke-width": width }),
    s("polygon", {
      points: `0,0 ${-size},${size / 2} ${-size},${-size / 2}`,
      transform: `translate(${tip.x} ${tip.y}) rotate(${(angle * 180) / Math.PI})`,
    }),
    drawLines(edge.lines ?? [], placed, 15),
  );
}
