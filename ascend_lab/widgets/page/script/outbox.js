// Sends gestures in order. While Python is busy, only the latest move of a drag is kept.
class Outbox {
  static LATE_MS = 300;
  lateTimer = null;
  view = Math.random().toString(36).slice(2); // one widget can be on the page twice
  count = 0;
  sent = 0;
  waiting = null;
  numbers = new WeakMap(); // of each control's last gesture

  constructor(model, root) {
    Object.assign(this, { model, root });
  }

  get answered() {
    return this.model.get("answered")[this.view] ?? 0;
  }

  isUnanswered(control) {
    return this.numbers.get(control) > this.answered;
  }

  post(element, fields, buffers = []) {
    const about = element.closest("[data-about]")?.dataset.about ?? "";
    const gesture = { action: element.dataset.act, about, ...fields };
    if (this.waiting && this.waiting.gesture.drag !== gesture.drag) this.send();
    this.waiting = { gesture, buffers, number: ++this.count };
    if (element.matches("input, select")) this.numbers.set(controlOf(element), this.count);
    if (!gesture.drag) this.send();
    this.resume();
  }

  resume() {
    if (this.waiting && this.answered >= this.sent) this.send();
    const isBusy = this.answered < this.count;
    this.root.setAttribute("aria-busy", isBusy);
    // A delayed transition would do too, but the browser would then paint the picture once more at each move.
    if (isBusy) {
      this.lateTimer ??= setTimeout(() => this.root.classList.add("al-late"), Outbox.LATE_MS);
    } else {
      clearTimeout(this.lateTimer);
      this.lateTimer = null;
      this.root.classList.remove("al-late");
    }
  }

  send() {
    const { gesture, buffers, number } = this.waiting;
    gesture.seen_notice = Number(this.root.querySelector("[data-newest]")?.dataset.newest ?? 0);
    this.waiting = null;
    this.sent = number;
    try {
      this.model.send({ view: this.view, number, gesture }, undefined, buffers);
    } catch {
      // The kernel has gone. The gesture stays unanswered, so the figures fade and the page says why.
    }
  }
}
