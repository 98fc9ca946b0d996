// Saving a table or a drawing as a file.

const TABLE_FORMATS = { csv: "CSV", md: "Markdown", tex: "LaTeX" };
// A saved drawing has no style sheet, so it takes these along.
const PAINT = [
  ...["fill", "stroke", "stroke-width", "stroke-dasharray", "paint-order", "opacity"],
  ...["font-family", "font-size", "font-weight", "text-anchor", "dominant-baseline"],
];
const PNG_SCALE = 2;

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: `dyetrace-${name}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function offerTable(container) {
  const number = Number(container.dataset.table);
  for (const [format, label] of Object.entries(TABLE_FORMATS)) {
    // Without the mark, Excel does not read a CSV file as UTF-8.
    const text = (format === "csv" ? "\ufeff" : "") + DATA.exports[number][format];
    const save = () => download(`table-${number + 1}.${format}`, new Blob([text]));
    container.append(button(label, save, { "aria-label": `Save as ${label}` }));
  }
}

function offerDrawing(container, name, holder) {
  const drawing = () => standalone(holder.querySelector("svg"));
  const saveSvg = () => download(`${name}.svg`, new Blob([drawing()], { type: "image/svg+xml" }));
  const savePng = async () => download(`${name}.png`, await rasterised(drawing()));
  container.append(
    button("SVG", saveSvg, { "aria-label": "Save as SVG" }),
    button("PNG", savePng, { "aria-label": "Save as PNG" }),
  );
}

function standalone(svg) {
  const copy = svg.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((element, place) => {
    const style = getComputedStyle(element);
    for (const name of PAINT) copies[place].setAttribute(name, style.getPropertyValue(name));
  });
  const fill = getComputedStyle(svg.closest(".card")).backgroundColor;
  copy.prepend(s("rect", { width: "100%", height: "100%", fill }));
  // XML has no way to write these two.
  return new XMLSerializer().serializeToString(copy).replace(/[\ufffe\uffff]/g, "\ufffd");
}

async function rasterised(svg) {
  const image = h("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await image.decode();
  const canvas = h("canvas", { width: image.width * PNG_SCALE, height: image.height * PNG_SCALE });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((done) => canvas.toBlob(done));
}
