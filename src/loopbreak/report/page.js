"use strict";

for (const run of document.querySelectorAll(".run")) {
  const verdicts = [...run.querySelectorAll(".timeline button")];
  const cell = (call) => run.querySelector(`[data-call="${call}"]`);
  let selected = null;

  const mark = (verdict, on) => {
    verdict.setAttribute("aria-expanded", on);
    document.getElementById(verdict.getAttribute("aria-controls")).hidden = !on;
    for (const call of verdict.dataset.evidence.split(" ")) cell(call)?.classList.toggle("evidence", on);
  };

  const select = (verdict) => {
    if (selected) mark(selected, false);
    selected = verdict;
    if (!verdict) return;
    mark(verdict, true);
    // A timeline is one stop for the Tab key, however many verdicts it has.
    for (const other of verdicts) other.tabIndex = other === verdict ? 0 : -1;
  };

  verdicts.forEach((verdict, at) => {
    verdict.tabIndex = at === 0 ? 0 : -1;
    verdict.addEventListener("click", () => select(verdict === selected ? null : verdict));
    verdict.addEventListener("keydown", (event) => {
      if (event.key === "Escape") select(null);
      const next = verdicts[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: verdicts.length - 1 }[event.key]];
      if (!next) return;
      event.preventDefault();
      select(next);
      next.focus();
    });
  });

  for (const loop of run.querySelectorAll("[data-show]")) {
    loop.addEventListener("click", () => {
      select(run.querySelector(`[data-step="${loop.dataset.show}"]`));
      selected.focus();
    });
  }
}
