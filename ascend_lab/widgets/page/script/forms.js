// The panels. A form's fields go to Python together with the gesture that sends them.

const UPLOAD_CHUNK_BYTES = 1 << 20; // Jupyter's server drops the connection on a message of 10 MiB

function valuesOf(form) {
  return Object.fromEntries([...(form ? new FormData(form) : [])].filter(([, value]) => typeof value === "string"));
}

function listenToForms(view) {
  let last = {};
  view.on("submit", "form", (form, event) => {
    event.preventDefault();
    const content = JSON.stringify([form.dataset.about, valuesOf(form)]);
    if (content === last.content && last.number > view.outbox.answered) return; // the same request is on its way
    view.outbox.post(form, { form: valuesOf(form) });
    last = { content, number: view.outbox.count };
  });
  view.on("keydown", "form", (form, event) => {
    if (event.key === "Escape") form.querySelector("[data-act=close]").click();
  });
  view.on("change", "[type=file]", (input) => input.files.length && upload(view, input));
  view.on("click", "[data-copy]", (button) => {
    getSelection().selectAllChildren(button.form.querySelector("pre"));
    button.textContent = document.execCommand("copy") ? "Copied" : "Now press Ctrl+C"; // it needs no https
  });
}

async function upload(view, input) {
  const [file] = input.files;
  const form = { ...valuesOf(input.form), size: String(file.size) };
  const end = file.size <= Number(input.dataset.limit) ? file.size : 0; // Python refuses a larger one by its size
  for (let start = 0; start === 0 || start < end; start += UPLOAD_CHUNK_BYTES) {
    const chunk = await file.slice(start, Math.min(start + UPLOAD_CHUNK_BYTES, end)).arrayBuffer();
    view.outbox.post(input, { value: file.name, form: { ...form, start: String(start) } }, [chunk]);
  }
  input.value = ""; // so that the same file can be chosen again
}

// A file's name and its format follow each other at once, so that Save never gets one without the other.
function listenToFileNames(view) {
  const endingLength = (name, option) =>
    option.dataset.endings.split(" ").find((ending) => name.toLowerCase().endsWith(ending))?.length ?? 0;
  const longestEnding = (name, format) => Math.max(...[...format.options].map((option) => endingLength(name, option)));

  view.on("input", "[name=path]", (path) => {
    const [name, format] = [path.value.trim(), path.form.elements.format];
    const length = format ? longestEnding(name, format) : 0;
    if (length) [...format.options].find((option) => endingLength(name, option) === length).selected = true;
  });
  view.on("change", "[name=format]", (format) => {
    const [path, chosen] = [format.form.elements.path, format.selectedOptions[0].dataset];
    const name = path.value.trim();
    const isTyped = name && ![...format.options].some((option) => option.dataset.name === name);
    path.value = isTyped ? name.slice(0, name.length - longestEnding(name, format)) + chosen.suffix : chosen.name;
  });
}
