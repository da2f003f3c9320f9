// The numbers under the pointer. A picture lists its spots as [left, top, right, bottom, words, core], in its own units.
class Spots {
  static LEAST = 3; // a thinner bar is that wide for the pointer
  static POINT = 12;
  listed = new WeakMap();
  tip = element("div", { className: "al-tip", role: "tooltip", hidden: true });
  frame = element("div", { className: "al-spot", hidden: true });
  svg = null;

  constructor(view) {
    this.root = view.root;
    this.root.append(this.frame, this.tip);
    view.on("pointermove", "*", (_, event) => this.show(event));
    this.root.addEventListener("pointerleave", () => this.hide());
    this.root.addEventListener("scroll", () => this.hide(), true);
    view.on("click", "[data-subject] svg", (svg, event) => {
      const core = this.under(svg, event)?.core ?? null;
      const picture = svg.parentElement;
      if (core === null || event.detail > 1) return;
      view.outbox.post(picture, { action: "open_core", about: picture.dataset.subject, value: String(core) });
    });
  }

  under(svg, event) {
    if (!this.listed.has(svg)) this.listed.set(svg, JSON.parse(svg.dataset.spots).map(Spots.widened));
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    return this.listed.get(svg).findLast((spot) => spot.left <= x && x <= spot.right && spot.top <= y && y <= spot.bottom);
  }

  static widened([left, top, right, bottom, words, core]) {
    const least = left === right && top === bottom ? Spots.POINT : Spots.LEAST;
    const [across, down] = [right - left, bottom - top].map((size) => Math.max(least - size, 0) / 2);
    return { left: left - across, right: right + across, top: top - down, bottom: bottom + down, words, core };
  }

  show(event) {
    this.hide();
    this.svg = event.target.closest(":not(.al-stale) > svg[data-spots]");
    const spot = this.svg && this.under(this.svg, event);
    if (!spot) return;
    const opens = spot.core !== null && "subject" in this.svg.parentElement.dataset;
    this.root.classList.toggle("al-opens", opens);
    this.tip.textContent = spot.words + (opens ? "\nClick for its tiles and timeline." : "");
    this.tip.hidden = this.frame.hidden = false;

    const page = this.root.getBoundingClientRect();
    const onPage = (x, y) => new DOMPoint(x, y).matrixTransform(this.svg.getScreenCTM());
    const [near, far] = [onPage(spot.left, spot.top), onPage(spot.right, spot.bottom)];
    const place = (box, sizes) => Object.entries(sizes).forEach(([name, size]) => (box.style[name] = `${size}px`));
    place(this.frame, { left: near.x - page.left, top: near.y - page.top, width: far.x - near.x, height: far.y - near.y });
    const beside = (at, size, room) => Math.max(at + 14 + size <= room ? at + 14 : at - 10 - size, 0);
    place(this.tip, {
      left: beside(event.clientX - page.left, this.tip.offsetWidth, page.width),
      top: beside(event.clientY - page.top, this.tip.offsetHeight, page.height),
    });
  }

  hide() {
    this.tip.hidden = this.frame.hidden = true;
    this.root.classList.remove("al-opens");
  }

  // The numbers of a picture that has gone must not stay on the page.
  check() {
    if (!this.svg?.isConnected || this.svg.closest(".al-stale")) this.hide();
  }
}
