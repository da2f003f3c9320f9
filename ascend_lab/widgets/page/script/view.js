// Shows the HTML that Python makes, and tells Python what the user does. It works nothing out.
// The scripts in this folder are joined into one module.
//
//   data-act      on a control: the action that its gesture asks for
//   data-about    around controls: the id of what they belong to. Python refuses a gesture about what has gone
//   data-control  around the inputs that stand for one value
//
// A control shows Python's value, except while the user holds it or its gesture is not yet answered.

const REGIONS = ["top", "headline", "controls", "panel", "tab_bar", "notices", "view"];
const SKELETON = `
  <div class="al-top"></div><div class="al-headline"></div>
  <div class="al-main">
    <div class="al-controls"></div>
    <div class="al-results">
      <div class="al-panel"></div><div class="al-tab_bar"></div><div class="al-notices"></div><div class="al-view"></div>
    </div>
  </div>
  <div class="al-waiting">Waiting for Python. If the kernel was restarted, run this cell again.</div>`;

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

class View {
  root = element("div", { className: "al-explorer", innerHTML: SKELETON });
  regions = new Map(); // by name: Python's HTML, its nodes, and whether the page is known to be like them
  pressed = null; // the control under the pointer, or under a key that is down
  typing = null;
  isDrawing = false;

  constructor(model, signal) {
    this.model = model;
    this.outbox = new Outbox(model, this.root);
    for (const type of ["pointerup", "pointercancel", "keyup", "blur"]) {
      window.addEventListener(type, () => this.release("pressed"), { signal, capture: type !== "blur" });
    }
    // Without this, JupyterLab takes letters and arrows for commands to the notebook.
    this.on("keydown", "*", (_, event) => event.ctrlKey || event.metaKey || event.stopPropagation());
    this.on("input", "input, select", (input) => this.touch(input));
    for (const listen of [listenToClicks, listenToSliders, listenToValues, listenToForms, listenToFileNames]) listen(this);
    this.picker = new Picker(this);
    this.spots = new Spots(this);
  }

  on(type, selector, handle) {
    this.root.addEventListener(type, (event) => {
      const target = event.target.closest(selector);
      if (target && !this.isDrawing) handle(target, event);
    });
  }

  touch(input) {
    for (const [name, region] of this.regions) region.isClean &&= !input.closest(`.al-${name}`);
  }

  release(hold) {
    if (this[hold]) setTimeout(() => this.draw()); // after the last event of this gesture
    this[hold] = null;
  }

  draw() {
    const hadFocus = this.root.contains(document.activeElement);
    const oldForm = this.root.querySelector("form");
    this.isDrawing = true; // removing an input that has the focus fires events that are not the user's
    for (const name of REGIONS) this.drawRegion(name, this.model.get(name));
    this.isDrawing = false;
    const form = this.root.querySelector("form");
    if (hadFocus && form !== oldForm && !this.typing && !this.pressed) form?.querySelector("[data-focus]")?.focus();
    if (hadFocus && (!this.root.contains(document.activeElement) || document.activeElement.disabled)) this.keepFocus();
    this.picker.filter();
    this.spots.check();
    this.outbox.resume();
  }

  // Left with the notebook, the focus would turn the next keys into commands.
  keepFocus() {
    this.root.focus({ preventScroll: true });
  }

  drawRegion(name, html) {
    const known = this.regions.get(name);
    if (known?.html === html && known.isClean) return;
    const nodes = known?.html === html ? known.nodes : element("template", { innerHTML: html }).content;
    const region = { html, nodes, isClean: true };
    patch(this.root.querySelector(`.al-${name}`), nodes, (control) => {
      const isHeld = control === this.pressed || control === this.typing || this.outbox.isUnanswered(control);
      region.isClean &&= !isHeld;
      return isHeld;
    });
    this.regions.set(name, region);
  }
}

export default {
  render({ model, el }) {
    const closed = new AbortController();
    const view = new View(model, closed.signal);
    // One message changes several traits. All are set before the first event, so the later ones find nothing to do.
    for (const name of [...REGIONS, "answered"]) model.on(`change:${name}`, () => view.draw());
    view.root.tabIndex = -1;
    el.style.containerType = "inline-size"; // so that the style sheet can ask for its width
    el.append(view.root);
    view.draw();
    return () => closed.abort();
  },
};
