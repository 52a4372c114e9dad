// Filters the cases, and lays out a case's answers when it is first opened.

const STATES = {
  passed: { sign: "✓", word: "passes" },
  failed: { sign: "✗", word: "fails" },
  missing: { sign: "?", word: "has no result" },
};
let pickers = 0;

function runName(side, index) {
  return index < side.firstRuns ? `Run ${index + 1}` : `Follow-up run ${index - side.firstRuns + 1}`;
}

// Radio buttons, so that the arrow keys step through the runs.
function runPicker(side, onPick) {
  const name = `runs-${pickers++}`;
  const choices = side.runs.map(({ state }, index) => {
    const title = `${runName(side, index)} ${STATES[state].word}`;
    const input = element("input", { type: "radio", name, checked: index === side.shown, ariaLabel: title });
    input.addEventListener("change", () => {
      side.shown = index;
      onPick();
    });
    return element("label", { className: state, title }, input, STATES[state].sign);
  });
  if (choices.length > side.firstRuns) {
    choices.splice(side.firstRuns, 0, element("span", { className: "quiet" }, "follow-up"));
  }
  return element("fieldset", { className: "runs", ariaLabel: `${side.name} runs` }, ...choices);
}

function reasonsOf(run) {
  const item = (state, name, reason) =>
    element("li", { className: state }, element("b", {}, `${STATES[state].sign} `, element("bdi", {}, name)), " ", reason);
  return [
    ...run.failures.map(([name, reason]) => item("failed", name, reason)),
    ...run.judgements.map(([criterion, reason]) => item("passed", criterion, `the judge says: ${reason}`)),
  ];
}

function comparison(sides) {
  const remark = element("p", { className: "quiet remark" });
  const columns = sides.map((side) => ({
    side,
    badge: element("span", {}),
    answer: element("div", { className: "text answer" }),
    reasons: element("ul", { className: "reasons" }),
  }));

  function update() {
    const runs = sides.map((side) => side.runs[side.shown]);
    const boxes = columns.map((column) => column.answer);
    const texts = runs.map((run) => run.text);
    remark.textContent = "";
    if (runs.length === 2 && runs.every((run) => run.hasWords)) remark.textContent = showChanges(boxes, texts);
    else boxes.forEach((box, at) => showText(box, texts[at]));
    columns.forEach(({ side, badge, reasons }, at) => {
      badge.className = `badge ${runs[at].state}`;
      badge.textContent = `${runName(side, side.shown)} ${STATES[runs[at].state].word}`;
      reasons.replaceChildren(...reasonsOf(runs[at]));
    });
  }

  update();
  const shown = columns.map(({ side, badge, answer, reasons }) => {
    const heading = element("h4", {}, side.name, " ", badge);
    return element("div", { className: `side ${side.name.toLowerCase()}` }, heading, runPicker(side, update), answer, reasons);
  });
  return [element("div", { className: "sides" }, ...shown), remark];
}

function caseBody(details) {
  const body = element("div", { className: "body" });
  if (!details) {
    body.append(element("p", { className: "quiet" }, "This case is held out, so only its counts are shown."));
    return body;
  }
  const textBox = (tag, text) => showText(element(tag, { className: "text" }), text);
  const facts = details.facts.flatMap(([name, text]) => [element("dt", {}, name), textBox("dd", text)]);
  body.append(element("dl", {}, ...facts), ...comparison(details.sides.filter((side) => side.runs.length)));
  if (details.defect) {
    const summary = element("summary", {}, "Defect report to paste");
    body.append(element("details", { className: "more" }, summary, element("pre", {}, details.defect)));
  }
  return body;
}

const searchable = (text) => text.normalize().toLowerCase();

function textToSearch(row, details) {
  const runs = details?.sides.flatMap((side) => side.runs) ?? [];
  // Every case names the checks that it has. Leaving those out lets a name find where it failed.
  const facts = details?.facts.filter(([name]) => name !== "Checks").map(([, text]) => text) ?? [];
  const texts = new Set([...facts, ...runs.flatMap((run) => [run.text, ...run.failures.flat()])]);
  return searchable([row.firstElementChild.textContent, ...texts].join("\n"));
}

function connectFilters(filters, rows, allDetails) {
  const menus = [...filters.querySelectorAll("select")];
  const search = filters.querySelector("input");
  const texts = [];

  function apply() {
    const chosen = menus.filter((menu) => menu.selectedIndex > 0);
    const wanted = searchable(search.value.trim());
    let shown = 0;
    rows.forEach((row, at) => {
      const matches =
        chosen.every((menu) => row.dataset[menu.name] === menu.value) &&
        (!wanted || (texts[at] ??= textToSearch(row, allDetails()[at])).includes(wanted));
      row.hidden = !matches;
      shown += matches;
    });
    filters.querySelector("output").value = `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")} shown`;
  }

  filters.addEventListener("input", apply);
  filters.hidden = false;
  apply();
}

for (const list of document.querySelectorAll(".cases")) {
  const rows = [...list.querySelectorAll(".case")];
  let parsed;
  const allDetails = () => (parsed ??= JSON.parse(list.querySelector("script").textContent));
  rows.forEach((row, at) => {
    const fill = () => row.open && row.children.length === 1 && row.append(caseBody(allDetails()[at]));
    row.addEventListener("toggle", fill);
    fill();
  });
  const filters = list.querySelector(".filters");
  if (filters) connectFilters(filters, rows, allDetails);
}
