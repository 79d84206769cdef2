// Sorting, filtering and scrolling a report's tables.
const collator = new Intl.Collator("en", { numeric: true });
const ROWS_AT_ONCE = 100;

const rowsOf = (table) => [...table.querySelectorAll("tbody tr")];

// The first rows that pass the filter go into view, and the rest wait in the second body.
function arrange(table, rows) {
  const [shown, later] = table.tBodies, first = new Set(rows.filter((row) => !row.hidden).slice(0, ROWS_AT_ONCE));
  shown.replaceChildren();
  later.replaceChildren();
  for (const row of rows) (first.size ? shown : later).append(row), first.delete(row);
}

function showMore(box) {
  if (box.scrollTop + 3 * box.clientHeight < box.scrollHeight) return;
  const [shown, later] = box.querySelector("table").tBodies;
  for (let left = ROWS_AT_ONCE; left && later.firstElementChild; ) left -= !shown.appendChild(later.firstElementChild).hidden;
}

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const number = (text) => Number(text.replaceAll(",", ""));
  const compare = heading.classList.contains("n") ? (a, b) => number(a) - number(b) : collator.compare;
  const keyed = rowsOf(table).map((row) => [row.cells[heading.cellIndex].textContent, row]);
  // Empty cells go last in either direction.
  keyed.sort(([a], [b]) => (a && b ? sign * compare(a, b) : !a - !b));
  arrange(table, keyed.map(([, row]) => row));
}

function filterBy(input) {
  const words = input.value.toLowerCase().split(/\s+/), table = input.parentNode.querySelector("table");
  for (const row of rowsOf(table)) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  arrange(table, rowsOf(table));
}

for (const heading of document.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
for (const input of document.querySelectorAll("input")) input.oninput = () => filterBy(input);
for (const box of document.querySelectorAll(".table .scroll")) box.onscroll = () => showMore(box);
