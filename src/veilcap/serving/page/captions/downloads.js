// Captions as files that `veilcap train` reads back.

const HEADINGS = ["file", "caption", "confidence", "edited"];
// Where a spreadsheet could start a formula: at a cell's start or, since some split rows at other
// marks than commas, after one of those. text/printing.py has the same rule, and its undoing.
const FORMULA = /(^|[;\t\r\n])(?=['" ]*[-+=@\uff0d\uff0b\uff1d\uff20])/g;

const quoted = (text) => `"${text.replace(FORMULA, "$1'").replaceAll('"', '""')}"`;

const FORMATS = {
  csv(records) {
    const marked = records.some(({ uncertain }) => uncertain);
    const hasKeywords = records.some(({ keywords }) => keywords);
    const headings = [...HEADINGS, ...(marked ? ["uncertain"] : []), ...(hasKeywords ? ["keywords"] : [])];
    const rows = records.map(({ file, caption, confidence, edited, uncertain = false, keywords = [] }) => [
      quoted(file), quoted(caption), confidence, edited,
      ...(marked ? [uncertain] : []),
      ...(hasKeywords ? [quoted(keywords.join("; "))] : []),
    ]);
    // Without the byte-order mark, Excel takes UTF-8 for a local encoding.
    return `\ufeff${[headings, ...rows].map((cells) => `${cells.join(",")}\r\n`).join("")}`;
  },
  jsonl: (records) => records.map((record) => `${JSON.stringify(record)}\n`).join(""),
};

/** Save `records` as captions.csv or captions.jsonl. */
export function download(format, records) {
  // Readers trim a name, which would lose the space that it starts with.
  const exact = records.map((record) => ({ ...record, file: record.file.replace(/^\s/, "./$&") }));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([FORMATS[format](exact)], { type: "application/octet-stream" }));
  link.download = `captions.${format}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
