// Sorting and filtering a report's tables.
const collator = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const number = (text) => Number(text.replaceAll(",", ""));
  const compare = heading.classList.contains("n") ? (a, b) => number(a) - number(b) : collator.compare;
  const keyed = [...body.rows].map((row) => [row.cells[heading.cellIndex].textContent, row]);
  // Empty cells go last in either direction.
  keyed.sort(([a], [b]) => (a && b ? sign * compare(a, b) : !a - !b));
  body.replaceChildren();
  body.append(...keyed.map(([, row]) => row));
}

function filterBy(input) {
  const words = input.value.toLowerCase().split(/\s+/);
  for (const row of input.parentNode.querySelector("tbody").rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

for (const heading of document.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
for (const input of document.querySelectorAll("input")) input.oninput = () => filterBy(input);
