// Finds the words that differ between two texts.

// Enough for about 3,000 changed words, in texts of any length.
const MAX_STEPS = 5_000_000;
// The segmenter slows down on long strings, so it gets short pieces that end between words.
const PIECES = /[^]{1,400}(?=\s|$)|[^]{1,400}/gu;
// It keeps vowel signs and emoji whole, and finds the words of scripts that have no spaces.
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

function wordsOf(text) {
  const words = [];
  for (const piece of text.matchAll(PIECES)) {
    for (const { segment, index } of segmenter.segment(piece[0])) {
      if (segment.trim()) words.push({ text: segment, start: piece.index + index });
    }
  }
  return words;
}

// The indexes to remove from `a` and to add from `b`, or null where finding them takes too long.
// Myers, "An O(ND) Difference Algorithm and Its Variations" (1986). `rounds[edits][removals]` is how
// far into `a` one gets with so many edits, so many of them removals.
function shortestEdit(a, b) {
  const rounds = [];
  const cameByAdding = (previous, removals) =>
    removals === 0 || (removals < previous.length && previous[removals - 1] < previous[removals]);

  function walkBack(removals) {
    const removed = [];
    const added = [];
    for (let edits = rounds.length - 1; edits >= 0; edits--) {
      const previous = rounds[edits];
      if (cameByAdding(previous, removals)) added.push(previous[removals] + edits - 2 * removals);
      else removed.push(previous[--removals]);
    }
    return [removed.reverse(), added.reverse()];
  }

  for (let edits = 0, steps = 0; ; edits++) {
    const previous = rounds.at(-1) ?? [0];
    const reach = new Int32Array(edits + 1);
    for (let removals = 0; removals <= edits; removals++) {
      let x = cameByAdding(previous, removals) ? previous[removals] : previous[removals - 1] + 1;
      let y = x + edits - 2 * removals;
      for (; x < a.length && y < b.length && a[x].text === b[y].text; x++, y++) steps++;
      if (x >= a.length && y >= b.length) return walkBack(removals);
      if (++steps > MAX_STEPS) return null;
      reach[removals] = x;
    }
    rounds.push(reach);
  }
}

// Neighbouring words make one range.
function rangesOf(words, indexes) {
  const ranges = [];
  indexes.forEach((index, at) => {
    const { start, text } = words[index];
    if (indexes[at - 1] === index - 1) ranges.at(-1).end = start + text.length;
    else ranges.push({ start, end: start + text.length });
  });
  return ranges;
}

// The changed ranges of each text, or null where there are too many to find.
function changedRanges(before, after) {
  const words = [wordsOf(before), wordsOf(after)];
  return shortestEdit(...words)?.map((indexes, side) => rangesOf(words[side], indexes)) ?? null;
}
