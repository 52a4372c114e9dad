// Lays out one case: its input, and a run of each version side by side.

const STATES = {
  passed: { sign: "✓", word: "passes" },
  failed: { sign: "✗", word: "fails" },
  missing: { sign: "?", word: "has no result" },
  scored: { sign: "•" },
};
let pickers = 0;
let pictures;

const textBox = (tag, text) => showText(element(tag, { className: "text" }), text);
const shownRun = (side) => side.runs[side.order[side.shown]];

// Each file by name, with its picture where the page has one.
function attachments(files) {
  if (!files.length) return [];
  pictures ??= new Map(JSON.parse(document.getElementById("pictures").textContent));
  const figures = files.map(([name, sha256]) => {
    const figure = element("figure", {}, element("figcaption", { className: "quiet", dir: "auto" }, name));
    if (pictures.has(sha256)) figure.prepend(element("img", { src: pictures.get(sha256), alt: name }));
    return figure;
  });
  return [element("div", { className: "files" }, ...figures)];
}

function runName(side, index) {
  return index < side.firstRuns ? `Run ${index + 1}` : `Fresh run ${index - side.firstRuns + 1}`;
}

// Radio buttons, so that the arrow keys step through the runs.
function runPicker(side, onPick) {
  const name = `runs-${pickers++}`;
  const choices = side.order.map((run, index) => {
    const { state } = side.runs[run];
    const title = `${runName(side, index)} ${STATES[state].word}`;
    const input = element("input", { type: "radio", name, checked: index === side.shown, ariaLabel: title });
    input.addEventListener("change", () => {
      side.shown = index;
      onPick();
    });
    return element("label", { className: state, title }, input, STATES[state].sign);
  });
  if (choices.length > side.firstRuns) {
    choices.splice(side.firstRuns, 0, element("span", { className: "quiet" }, "fresh"));
  }
  return element("fieldset", { className: "runs", ariaLabel: `Runs ${side.name.toLowerCase()}` }, ...choices);
}

function reasonsOf(run, isBrief) {
  const item = (state, name, reason) =>
    element(
      "li",
      { className: state },
      element("b", {}, `${STATES[state].sign} `, element("bdi", {}, name)),
      element("div", {}, reason),
    );
  const judgements = isBrief ? [] : run.judgements;
  return [
    ...(run.error ? [item("missing", "No result", run.error)] : []),
    ...run.failures.map(([name, reason]) => item("failed", name, reason)),
    ...judgements.map(([criterion, reason]) => item("passed", criterion, `The judge says: ${reason}`)),
    ...(isBrief ? [] : run.scores).map(([score, reason]) => item("scored", score, reason)),
  ];
}

function stepItem({ kind, label, text, files }) {
  const heading = element("span", { className: "quiet" }, label);
  return element("li", { className: kind }, heading, textBox("div", text), ...attachments(files));
}

// Both runs' tool calls next to each other, with the first step where they part.
function callTable(before, after) {
  const rows = [];
  let hasParted = false;
  for (let step = 0; step < Math.max(before.length, after.length); step++) {
    const calls = [before[step], after[step]];
    const [oldKey, newKey] = calls.map((call) => call?.[1]);
    const partsHere = !hasParted && oldKey !== newKey;
    hasParted ||= partsHere;
    const number = element("th", { scope: "row" }, partsHere ? `${step + 1}: they part here` : `${step + 1}`);
    const cells = calls.map((call) => (call ? textBox("td", call[0]) : element("td", { className: "quiet" }, "no call")));
    rows.push(element("tr", { className: partsHere ? "parting" : "" }, number, ...cells));
  }
  const header = ["Tool call", "Before", "Now"].map((name) => element("th", {}, name));
  return element("table", { className: "calls" }, element("tr", {}, ...header), ...rows);
}

// A brief comparison has one run of each version, and leaves tool calls to the table.
function comparison(sides, isBrief) {
  const calls = element("div", {});
  const remark = element("p", { className: "quiet remark" });
  const columns = sides.map((side) => ({
    side,
    badge: element("span", {}),
    steps: element("ol", { className: "steps" }),
    answer: element("div", {}),
    reasons: element("ul", { className: "reasons" }),
  }));

  function update() {
    const runs = sides.map(shownRun);
    // A run without a result may have stopped anywhere, and a record keeps no calls.
    const isPair = runs.length === 2 && runs.every((run) => run.state !== "missing" && !run.isRecorded);
    const hasTable = isPair && runs.some((run) => run.calls.length);
    calls.replaceChildren(...(hasTable ? [callTable(runs[0].calls, runs[1].calls)] : []));
    columns.forEach(({ side, badge, steps, answer, reasons }, at) => {
      const run = runs[at];
      const { word } = STATES[run.state];
      badge.className = `badge ${run.state}`;
      badge.textContent = isBrief ? word : `${runName(side, side.shown)} ${word}`;
      const isListed = (step) => !(isBrief && hasTable) || ["user", "reply", "context"].includes(step.kind);
      steps.replaceChildren(...run.steps.filter(isListed).map(stepItem));
      answer.className = `text answer ${run.state}`;
      answer.hidden = Boolean(run.error) && !run.text;
      showText(answer, run.text || (run.isRecorded ? "[only its result was recorded]" : "[no text]"));
      reasons.replaceChildren(...reasonsOf(run, isBrief));
    });
    remark.textContent = "";
    if (runs.length === 2 && runs.every((run) => run.text)) {
      const said = showChanges(columns.map((column) => column.answer), runs.map((run) => run.text));
      // Two runs can end in the same words and differ in all that came before.
      if (!runs.some((run) => run.steps.length)) remark.textContent = said;
    }
  }

  update();
  const shown = columns.map(({ side, badge, steps, answer, reasons }) => {
    const top = element("div", {}, element("h4", {}, side.name, " ", badge));
    if (!isBrief && side.order.length > 1) top.append(runPicker(side, update));
    return element("div", { className: `side ${side.name.toLowerCase()}` }, top, element("div", {}, steps, answer, reasons));
  });
  return [calls, element("div", { className: "sides" }, ...shown), remark];
}

function caseBody(details, isBrief = false) {
  const body = element("div", { className: "body" });
  if (!details) {
    body.append(element("p", { className: "quiet" }, "This case is held out, so only its counts are shown."));
    return body;
  }
  const facts = details.facts.map(([name, text]) => [name, textBox("dd", text)]);
  if (details.files.length) facts.push(["Files", element("dd", { className: "whole" }, ...attachments(details.files))]);
  if (!isBrief && details.checks.length) facts.push(["Checks", textBox("dd", details.checks.join("\n"))]);
  if (details.place) facts.push(["Written at", textBox("dd", details.place)]);
  body.append(element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), value])));
  // A copy, because the picker keeps its choice in it, and a case may be on the page twice.
  body.append(...comparison(details.sides.map((side) => ({ ...side })), isBrief));
  if (details.defect) {
    const report = addCopyButton(element("div", { className: "copyable" }, element("pre", {}, details.defect)));
    body.append(element("details", { className: "more" }, element("summary", {}, "Defect report to paste"), report));
  }
  return body;
}
