// The list of problems. Without a search it has those of the chosen kind. A search looks through all kinds.
class Picker {
  marked = null; // the value of the row that the arrow keys have reached

  constructor(view) {
    this.view = view;
    this.root = view.root;
    view.on("focusin", ".al-picker input", (input) => {
      input.value = "";
      view.typing = input;
      view.touch(input);
      this.search();
      this.root.querySelector("[role=option][aria-selected=true]")?.scrollIntoView({ block: "nearest" });
    });
    view.on("input", ".al-picker input", () => this.search());
    view.on("keydown", ".al-picker input", (_, event) => this.pressKey(event));
    view.on("mousedown", "[role=listbox]", (_, event) => event.preventDefault()); // the list stays open
    view.on("click", "[role=option]", (option) => {
      const input = option.closest(".al-picker").querySelector("input");
      input.value = nameOf(option);
      view.outbox.numbers.set(input, view.outbox.count);
      view.keepFocus();
    });
  }

  search() {
    this.marked = null;
    this.filter();
  }

  pressKey(event) {
    const shown = [...this.root.querySelectorAll("[role=option]:not([hidden])")];
    const place = shown.findIndex((option) => option.matches(".al-marked"));
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") this.view.keepFocus();
    if (event.key === "Enter" && !event.isComposing) shown[place]?.click();
    if (!step || !shown.length) return;
    event.preventDefault();
    const next = shown[Math.max(0, Math.min(place + step, shown.length - 1))];
    this.marked = next.dataset.act + next.dataset.value;
    this.filter();
    next.scrollIntoView({ block: "nearest" });
  }

  filter() {
    const picker = this.root.querySelector(".al-picker:focus-within");
    if (!picker) return;
    const query = picker.querySelector("input").value.trim().toLowerCase();
    const options = [...picker.querySelectorAll("[role=option]")];
    for (const option of options) {
      const text = `${option.parentElement.getAttribute("aria-label")} ${option.textContent}`.toLowerCase();
      option.hidden = query ? !query.split(/\s+/).every((word) => text.includes(word)) : "otherKind" in option.dataset;
    }
    const shown = options.filter((option) => !option.hidden);
    const marked =
      shown.find((option) => option.dataset.act + option.dataset.value === this.marked) ??
      shown.find((option) => nameOf(option).toLowerCase() === query) ??
      (query ? shown[0] : null);
    for (const option of options) option.classList.toggle("al-marked", option === marked);
  }
}

const nameOf = (option) => option.firstElementChild.textContent;
