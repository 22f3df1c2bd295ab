// The browser's time zone; copy, back and choose-all buttons; and drop-downs that submit their form.

document.cookie = `zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  // navigator.clipboard needs HTTPS, which many intranets lack.
  getSelection().selectAllChildren(document.getElementById(button.dataset.copy));
  if (document.execCommand("copy")) button.textContent = button.dataset.copied;
});

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-back]")) history.back();
});

document.addEventListener("change", (event) => {
  if (event.target.matches("[data-submits]")) event.target.form.submit();
});

document.addEventListener("click", (event) => {
  if (!event.target.matches("[data-choose-all]")) return;
  for (const box of event.target.form.querySelectorAll("[type=checkbox]:enabled")) box.checked = true;
});

// A button whose answer takes a while shows that it is working, and cannot be pressed twice.
document.addEventListener("submit", (event) => event.submitter?.setAttribute("aria-busy", "true"));

function release(part) {
  for (const button of part.querySelectorAll("[aria-busy]")) button.removeAttribute("aria-busy");
}

// Its page is still there after Back, after a host's own link has opened, and after an answer in place.
for (const kind of ["pageshow", "focus"]) addEventListener(kind, () => release(document));
document.addEventListener("htmx:afterRequest", (event) => event.target.matches("form") && release(event.target));

// Select2 hides a labelled <select> behind boxes that have no name for a screen reader.
new MutationObserver(() => {
  for (const select of document.querySelectorAll("select.select2-hidden-accessible")) {
    const name = select.ariaLabel ?? select.labels[0]?.textContent.trim();
    for (const box of select.parentElement.querySelectorAll("[role=combobox], [role=textbox]")) box.ariaLabel = name;
  }
}).observe(document.documentElement, { childList: true, subtree: true });
