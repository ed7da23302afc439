// What the pages need beyond Quarto: a search box, tables that suit a phone, and a way in by keyboard.

const TALL_CELL = 180; // pixels, or about eight lines

function addSearch() {
  const bundle = new URL("search/", document.currentScript.src).pathname;
  document.body.insertAdjacentHTML("afterbegin", `<pagefind-config bundle-path="${bundle}"></pagefind-config>`);
  const trigger = (extra) => `<pagefind-modal-trigger hide-shortcut ${extra}></pagefind-modal-trigger>`;
  document.querySelector(".sidebar-header").insertAdjacentHTML("afterend", trigger(""));
  document.querySelector(".quarto-secondary-nav > div").insertAdjacentHTML("beforeend", trigger("compact"));
  document.body.insertAdjacentHTML("beforeend", "<pagefind-modal></pagefind-modal>");
}

// CSS can pin one column. Each further column of labels must be pinned where the one before it ends.
function pinRowLabels(table) {
  const firstRow = table.tBodies[0].rows[0];
  const count = Math.max(1, firstRow.querySelectorAll("th").length);
  const widths = [...firstRow.cells].slice(0, count).map((cell) => cell.getBoundingClientRect().width);
  const span = (from, to) => widths.slice(from, to).reduce((sum, width) => sum + width, 0);
  // Labels that took over half of the box would hide the rest, so the outer ones then scroll away.
  let first = 0;
  while (first < count && span(first, count) > table.clientWidth / 2) first++;
  for (const row of table.rows) {
    const own = row.parentElement === table.tHead ? count : Math.max(1, row.querySelectorAll("th").length);
    const spanned = count - own; // labels that reach down from a row above
    if (spanned && !row.querySelector("th")) continue;
    [...row.cells].slice(0, own).forEach((cell, k) => {
      cell.classList.add("row-label");
      cell.classList.toggle("pinned", spanned + k >= first);
      cell.style.left = `${span(first, spanned + k)}px`;
    });
  }
}

// Sentences are hard to read in a narrow column, or by swiping. There each row becomes a paragraph.
function stackIfCramped(table) {
  const headings = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent.trim());
  const cells = [...table.querySelectorAll("td")];
  if (table.matches(".dataframe, :has(th math)")) return;
  if (!cells.some((cell) => cell.textContent.split(" ").length > 5)) return;
  for (const cell of cells) cell.dataset.heading = headings[cell.cellIndex] ?? "";
  const fit = () => {
    table.classList.remove("stacked");
    const cramped = table.scrollWidth > table.clientWidth + 1 || cells.some((cell) => cell.offsetHeight > TALL_CELL);
    table.classList.toggle("stacked", innerWidth < 768 && cramped);
  };
  addEventListener("resize", fit);
  document.fonts.ready.then(fit);
}

// Quarto's chapter headings are links with no address, which a keyboard cannot reach.
function openChaptersByKeyboard() {
  for (const heading of document.querySelectorAll(".sidebar-item-text[data-bs-toggle]")) {
    heading.tabIndex = 0;
    heading.setAttribute("role", "button");
    heading.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      heading.click();
    });
  }
}

// A list item that scrolled would cut off its own number, so its contents scroll instead.
function scrollMathsInLists() {
  for (const item of document.querySelectorAll("main li:has(math)")) {
    const contents = document.createElement("div");
    contents.append(...item.childNodes);
    item.append(contents);
  }
}

function markOverflowing() {
  const boxes = "math[display=block], table, pre.columns, p:has(math), li > div:has(math)";
  for (const box of document.querySelectorAll(`main :is(${boxes})`)) {
    const mark = () => box.classList.toggle("overflowing", box.scrollWidth > box.clientWidth + 1);
    new ResizeObserver(mark).observe(box);
    document.fonts.ready.then(mark);
  }
}

addSearch();
openChaptersByKeyboard();
scrollMathsInLists();
markOverflowing();
for (const table of document.querySelectorAll("main table:has(tbody tr)")) {
  stackIfCramped(table);
  const resized = new ResizeObserver(() => pinRowLabels(table));
  resized.observe(table);
  resized.observe(table.tBodies[0]);
}
