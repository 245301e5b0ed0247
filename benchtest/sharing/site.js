// The public table's pickers. The address holds the choice, so that it can be linked to.
const choices = JSON.parse(document.getElementById("choices").textContent);
const pickers = [...document.querySelectorAll(".pickers select")];

/** Where a wanted value has no results, the one with the most runs stands in. */
function show(wanted) {
  let left = choices;
  pickers.forEach((picker, level) => {
    const values = [...new Set(left.map(({ picks }) => picks[level]))];
    const usual = left.reduce((most, choice) => (choice.runs > most.runs ? choice : most)).picks[level];
    const value = values.includes(wanted[level]) ? wanted[level] : usual;
    picker.replaceChildren(...values.map((text) => new Option(text, text, false, text === value)));
    left = left.filter(({ picks }) => picks[level] === value);
  });
  document.getElementById("tables").innerHTML = left[0].html; // escaped when the site was built
}

function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  show(pickers.map(({ id, value }) => asked.get(id) ?? value));
}

for (const picker of pickers)
  picker.addEventListener("change", () => {
    show(pickers.map(({ value }) => value));
    location.hash = new URLSearchParams(pickers.map(({ id, value }) => [id, value]));
  });
addEventListener("hashchange", follow);
follow();
