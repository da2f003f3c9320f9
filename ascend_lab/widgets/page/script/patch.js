// Makes the children of `shown` like those of `wanted`. Elements stay in place, and so keep their focus and scrolling.
function patch(shown, wanted, isHeld) {
  const olds = [...shown.childNodes];
  wanted.childNodes.forEach((node, index) => {
    const old = olds[index];
    if (!old) {
      shown.append(node.cloneNode(true));
    } else if (!(node instanceof HTMLElement)) {
      if (!old.isEqualNode(node)) old.replaceWith(node.cloneNode(true)); // text, or a whole picture
    } else if (old.nodeName !== node.nodeName || old.dataset.about !== node.dataset.about) {
      old.replaceWith(node.cloneNode(true));
    } else if (!isHeld(old)) {
      patchElement(old, node, isHeld);
    }
  });
  olds.slice(wanted.childNodes.length).forEach((old) => old.remove());
}

function patchElement(old, node, isHeld) {
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, node, isHeld);
  if (!old.matches("input, select") || old.form) return; // what is typed into a form is the user's
  if (old.type === "checkbox") old.checked = node.checked;
  else if (old.value !== node.value) old.value = node.value;
}
