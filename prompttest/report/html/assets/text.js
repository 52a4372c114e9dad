// Puts text on the page, always as text nodes, in its direction and with its changes marked.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
// JSON, or a tool call.
const JSON_START = /^\s*(```\w*\s*)?(\{|\[\s*["[{]|[\w.-]+\(\w+=)/;
// The closing quote is optional, so that an answer that was cut off is read in one pass too.
const QUOTED = /"((?:[^"\\]|\\.)*)"?/g;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// That of most words. Browsers go by the first letter, which may belong to a brand name.
function directionOf(text, otherwise = "ltr") {
  const words = text.slice(0, 500).match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const lead = 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length - words.length;
  return lead > 0 ? "rtl" : lead < 0 ? "ltr" : otherwise;
}

// The stretches with a direction of their own: the lines of prose, or the strings of JSON,
// whose braces and keys have to stay in their order.
function stretchesOf(text) {
  if (!RIGHT_TO_LEFT.test(text)) return [];
  if (JSON_START.test(text)) {
    return [...text.matchAll(QUOTED)]
      .filter(([, inside]) => RIGHT_TO_LEFT.test(inside))
      .map(({ 1: inside, index }) => ({ tag: "bdi", start: index + 1, inside, dir: directionOf(inside, "rtl") }));
  }
  const overall = directionOf(text, "rtl");
  return [...text.matchAll(/.*\n|.+/g)]
    .map(({ 0: inside, index }) => ({ tag: "div", start: index, inside, dir: directionOf(inside, overall) }));
}

function showText(box, text, ranges = [], markTag = "ins") {
  let at = 0;
  let next = 0;

  // A range that goes on past `end` is taken up again by the next call.
  function writeUpTo(end, parent) {
    while (at < end) {
      const range = ranges[next];
      const isChanged = range && range.start <= at;
      const stop = Math.min(end, isChanged ? range.end : (range?.start ?? end));
      const part = text.slice(at, stop);
      parent.append(isChanged ? element(markTag, {}, part) : part);
      if (stop === range?.end) next++;
      at = stop;
    }
    return parent;
  }

  box.replaceChildren();
  box.dir = "ltr";
  for (const { tag, start, inside, dir } of stretchesOf(text)) {
    writeUpTo(start, box);
    box.append(writeUpTo(start + inside.length, element(tag, { dir })));
  }
  return writeUpTo(text.length, box);
}

// Marks over nearly all of a long answer point to nothing, and make it hard to read.
function isRewritten(texts, ranges) {
  const marked = ranges.flat().reduce((sum, range) => sum + range.end - range.start, 0);
  return marked > 200 && marked > 0.8 * (texts[0].length + texts[1].length);
}

// Returns a remark where the marks alone would mislead.
function showChanges(boxes, texts) {
  let ranges = changedRanges(...texts);
  if (ranges && isRewritten(texts, ranges)) ranges = null;
  ["del", "ins"].forEach((tag, side) => showText(boxes[side], texts[side], ranges?.[side], tag));
  if (!ranges) return "These answers differ in too many words to mark them.";
  if (texts[0] === texts[1]) return "These answers are the same.";
  return ranges.flat().length ? "" : "These answers differ only in spacing.";
}

// Marks the changed words of a diff's block, whose lines each have a box of their own.
function markLines(boxes, ranges, markTag) {
  let start = 0;
  for (const box of boxes) {
    const text = box.textContent;
    const inLine = ranges
      .map((range) => ({ start: Math.max(range.start - start, 0), end: Math.min(range.end - start, text.length) }))
      .filter((range) => range.start < range.end);
    showText(box, text, inLine, markTag);
    start += text.length + 1;
  }
}

for (const added of document.querySelectorAll(".diff > .removed + .added")) {
  const blocks = [added.previousElementSibling, added].map((block) => [...block.querySelectorAll(".text")]);
  const ranges = changedRanges(...blocks.map((boxes) => boxes.map((box) => box.textContent).join("\n")));
  if (ranges) ["del", "ins"].forEach((tag, side) => markLines(blocks[side], ranges[side], tag));
}
