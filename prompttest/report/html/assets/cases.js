// Filters and opens the cases. The URL holds the filters and the open case, so that a link or a reload keeps them.

const searchable = (text) => text.normalize("NFKC").toLowerCase();

// Two spellings of one address, such as with + or %20, have the same key.
function keyOf(address) {
  const parameters = new URLSearchParams(address);
  return JSON.stringify(["suite", "case"].map((name) => parameters.get(name)));
}

function casesOf(list) {
  let parsed;
  const allDetails = () => (parsed ??= JSON.parse(list.querySelector("script").textContent));
  return [...list.querySelectorAll(".case")].map((row, at) => ({
    row,
    values: {
      in: [list.dataset.in],
      outcome: [row.dataset.outcome],
      group: [row.dataset.group],
      label: JSON.parse(row.dataset.labels),
    },
    details: () => allDetails()[at],
  }));
}

// Every case names the checks that it has. Leaving those out lets a name find where it failed.
function textToSearch({ row, details }) {
  const { facts = [], sides = [] } = details() ?? {};
  const runs = sides.flatMap((side) => side.runs);
  const ofRuns = runs.flatMap((run) => [run.text, run.error, ...run.failures.flat(), ...run.steps.map((step) => step.text)]);
  return searchable([row.firstElementChild.textContent, ...facts.map(([, text]) => text), ...ofRuns].join("\n"));
}

function linkButton(row) {
  const url = new URL(`#${row.id}`, location).href;
  // Without a clipboard, the address bar has the link.
  return copyButton("Copy link", url, () => location.replace(url), "Copy it from the address bar");
}

function connect(section) {
  const lists = [...section.querySelectorAll(".cases")];
  const cases = lists.flatMap(casesOf);
  const byKey = new Map(cases.map((each) => [keyOf(each.row.id), each]));
  const filters = section.querySelector(".filters");
  const menus = [...filters.querySelectorAll("select")];
  const search = filters.querySelector("input");
  const clear = filters.querySelector("button");
  const chosenMenus = () => menus.filter((menu) => menu.selectedIndex > 0);
  // The row that the URL names.
  let current;

  function applyFilters() {
    const chosen = chosenMenus();
    const words = searchable(search.value).match(/\S+/g) ?? [];
    let shown = 0;
    for (const each of cases) {
      const isChosen = chosen.every((menu) => each.values[menu.name].includes(menu.value));
      each.row.hidden = !isChosen || !words.every((word) => (each.text ??= textToSearch(each)).includes(word));
      if (!each.row.hidden) shown++;
    }
    for (const list of lists) list.hidden = !list.querySelector(".case:not([hidden])");
    // In words, because a printed page has no menus.
    const named = chosen.map((menu) => `${menu.parentNode.firstChild.data.trim()}: ${menu.value || "none"}.`);
    if (words.length) named.push(`Search: ${search.value.trim()}`);
    const count = `Showing ${shown.toLocaleString("en")} of ${cases.length.toLocaleString("en")} cases.`;
    section.querySelector("output").value = named.length ? [count, ...named].join(" ") : "";
    clear.disabled = !named.length;
  }

  function writeUrl() {
    const parameters = new URLSearchParams(current?.open && !current.hidden ? current.id : "");
    for (const menu of chosenMenus()) parameters.set(menu.name, menu.value);
    if (search.value) parameters.set("search", search.value);
    history.replaceState(null, "", `#${parameters}`);
  }

  function setFilters(parameters) {
    for (const menu of menus) {
      const isWanted = (option) => option.index > 0 && option.value === parameters.get(menu.name);
      menu.selectedIndex = [...menu.options].find(isWanted)?.index ?? 0;
    }
    search.value = parameters.get("search") ?? "";
    applyFilters();
  }

  function fill({ row, details }) {
    if (!row.open || row.children.length > 1) return;
    const body = caseBody(details());
    body.append(linkButton(row));
    row.append(body);
  }

  function readUrl() {
    const address = location.hash.slice(1);
    const wanted = byKey.get(keyOf(address));
    setFilters(new URLSearchParams(address));
    current = wanted?.row;
    if (wanted) {
      if (current.hidden) setFilters(new URLSearchParams());
      current.open = true;
      fill(wanted);
      current.scrollIntoView();
      current.firstElementChild.focus({ preventScroll: true });
    } else if (!clear.disabled) {
      section.scrollIntoView();
      section.querySelector("output").focus({ preventScroll: true });
    }
  }

  for (const each of cases) {
    each.row.addEventListener("toggle", () => {
      fill(each);
      if (each.row.open) current = each.row;
      if (each.row === current) writeUrl();
    });
  }
  for (const example of document.querySelectorAll(".example")) {
    example.replaceChildren(caseBody(byKey.get(keyOf(example.dataset.address)).details(), true));
  }
  filters.addEventListener("input", () => {
    applyFilters();
    writeUrl();
  });
  clear.addEventListener("click", () => {
    setFilters(new URLSearchParams());
    writeUrl();
    search.focus();
  });
  addEventListener("hashchange", readUrl);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link?.closest("nav")) {
      // The URL holds the filters, so a link to a suite must not replace it.
      event.preventDefault();
      const suite = document.querySelector(link.hash);
      suite.scrollIntoView();
      suite.focus({ preventScroll: true });
    } else if (link?.hash === location.hash) {
      // A link to the present URL fires no hashchange.
      event.preventDefault();
      readUrl();
    }
  });
  filters.hidden = false;
  readUrl();
}

document.querySelectorAll("#cases").forEach(connect);
