const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const number = value => value.toLocaleString("en");

// Groups of cards. Each shows its first few that pass the filters, and more on request.
const FIRST = 10, STEP = 200;
const form = document.getElementById("filters");
const selects = form ? all("select", form) : [];
const limits = new Map();

function passes(element, group) {
  return selects.every(({ name, value }) =>
    !value || (element.dataset[name] ?? group.dataset[name]).split(" ").includes(value));
}

function showGroup(group) {
  const cards = all(".finding", group), passing = cards.filter(card => passes(card, group));
  const shown = new Set(passing.slice(0, limits.get(group) ?? FIRST)), rest = passing.length - shown.size;
  for (const card of cards) card.hidden = !shown.has(card);
  const more = group.querySelector(".more");
  more.hidden = !rest;
  more.textContent = rest > STEP ? `Show ${STEP} more of ${number(rest)}` : `Show ${rest} more`;
  if (!form) return 0;

  const note = group.querySelector(".unlisted"), counter = group.querySelector(".count");
  const unlisted = all("data", note).filter(one => passes(one, group)).reduce((sum, one) => sum + +one.value, 0);
  note.hidden = !unlisted || rest > 0;
  note.querySelector("span").textContent = number(unlisted);
  const count = passing.length + unlisted, total = +counter.dataset.total;
  counter.textContent = count < total ? `${number(count)} of ${number(total)}` : number(total);
  group.hidden = !count;
  return count;
}

function showGroups() {
  const isFiltered = selects.some(select => select.value);
  let count = 0;
  for (const group of all(".group")) {
    count += showGroup(group);
    group.open ||= isFiltered;
  }
  if (form) form.querySelector("output").value = isFiltered ? `${number(count)} of ${form.dataset.total} findings` : "";
}

// The history holds the filters, so that Back and a reload restore the menus and the cards together.
function restoreFilters() {
  for (const select of selects) {
    select.selectedIndex = Math.max(0, [...select.options].findIndex(option => option.text === history.state?.[select.name]));
  }
  showGroups();
}

form?.addEventListener("change", () => {
  const chosen = selects.filter(select => select.value).map(select => [select.name, select.selectedOptions[0].text]);
  // In a notebook's frame, Back belongs to the notebook.
  history[window === top ? "pushState" : "replaceState"](Object.fromEntries(chosen), "");
  showGroups();
});
addEventListener("popstate", restoreFilters);
addEventListener("pageshow", restoreFilters);
for (const group of all(".group")) {
  group.querySelector(".more").addEventListener("click", () => {
    limits.set(group, (limits.get(group) ?? FIRST) + STEP);
    showGroup(group);
  });
}

// The viewer, which enlarges one picture and steps through those in sight.
const viewer = document.getElementById("viewer");
let viewed;

function view(picture) {
  viewed = picture;
  const frame = picture.querySelector(".frame").cloneNode(true);
  const words = all(".caption", picture.closest(".card")).map(caption => caption.cloneNode(true));
  viewer.querySelector(".stage").replaceChildren(frame);
  viewer.querySelector(".words").replaceChildren(frame.querySelector("img").alt, ...words);
  if (!viewer.open) viewer.showModal();
}

function step(by) {
  const pictures = all(".picture").filter(picture => !picture.closest("[hidden], details:not([open])"));
  view(pictures.at((pictures.indexOf(viewed) + by) % pictures.length));
}

for (const picture of all(".picture")) picture.addEventListener("click", () => view(picture));
viewer.addEventListener("click", ({ target }) => {
  if (target.dataset.step) step(+target.dataset.step);
  else if (!target.closest(".words")) viewer.close();
});
viewer.addEventListener("keydown", ({ key, altKey }) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (by && !altKey) step(by);
});

for (const button of all(".copy")) {
  button.addEventListener("click", async () => {
    const code = button.nextElementSibling;
    let isCopied = true;
    try {
      await navigator.clipboard.writeText(code.textContent + "\n");
    } catch { // a notebook's frame, or a page served without HTTPS, has no access to the clipboard
      getSelection().selectAllChildren(code);
      isCopied = document.execCommand("copy");
    }
    button.textContent = isCopied ? "Copied" : "Selected: now copy it";
    setTimeout(() => button.textContent = "Copy", 2500);
  });
}
