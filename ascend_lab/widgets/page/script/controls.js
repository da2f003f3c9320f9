// Buttons, pictures, sliders, menus and typed values.

const controlOf = (element) => element.closest("[data-control]") ?? element;
const fieldOf = (input) => ({ field: controlOf(input).dataset.control ?? "" });

function listenToClicks(view) {
  // The second click of a double click must not land on something that the first one brought under the pointer.
  let first = "";
  const identity = (element) => {
    const control = element.closest("button, input, label, [data-act]");
    return control ? `${control.nodeName} ${control.dataset.act} ${control.dataset.value} ${control.ariaLabel}` : "";
  };
  const isStray = (event) => event.detail > 1 && identity(event.target) !== first;
  view.on("mousedown", "*", (element, event) => {
    if (event.detail === 1) first = identity(element);
    if (isStray(event)) event.preventDefault();
  });
  view.on("click", "*", (element, event) => {
    const control = element.closest("[data-act]:not(input, select, form)");
    if (isStray(event)) {
      event.preventDefault();
    } else if (control?.matches(".al-picture")) {
      if (event.detail < 2) view.outbox.post(control, { value: placeIn(control.firstElementChild, event) });
    } else if (control) {
      view.outbox.post(control, { value: control.dataset.value ?? "", form: valuesOf(control.closest("form")) });
    }
  });
}

// As shares of the picture's width and height, from the lower left.
function placeIn(svg, event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const { width, height } = svg.viewBox.baseVal;
  return `${x / width} ${1 - y / height}`;
}

function listenToSliders(view) {
  let drags = 0;
  for (const type of ["pointerdown", "keydown"]) {
    view.on(type, "[type=range]", (slider, event) => {
      if (!event.repeat) drags++;
      view.pressed = controlOf(slider);
    });
  }
  view.on("input", "[type=range]", (slider) => {
    const value = slider.dataset.steps?.split(" ")[slider.value] ?? slider.value;
    const readout = controlOf(slider).querySelector(".al-readout");
    if (readout) readout.value = value;
    if (!view.pressed) drags++; // moved by a screen reader, for example
    view.outbox.post(slider, { value, form: fieldOf(slider), drag: `${view.outbox.view} ${drags}` });
  });
}

function listenToValues(view) {
  view.on("input", "[type=text][data-act]", (input) => (view.typing = controlOf(input)));
  view.on("focusout", "[type=text]", () => view.release("typing"));
  view.on("keydown", "[type=text][data-act]", (input, event) => {
    if (event.key !== "Escape") return;
    input.value = input.defaultValue;
    view.release("typing");
  });
  view.on("change", ":is(select, [type=checkbox], [type=text])[data-act]", (input) => {
    if (view.typing === controlOf(input)) view.typing = null;
    const value = input.type === "checkbox" ? String(Number(input.checked)) : input.value;
    view.outbox.post(input, { value, form: fieldOf(input) });
  });
}
