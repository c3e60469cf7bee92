// What a message or a result holds: text, JSON in text, or content parts.

import * as api from "../lib/api.js";
import { button, h, save } from "../lib/dom.js";
import { isObject, tryParse } from "../lib/json.js";
import { icon } from "../ui/icons.js";
import { escapeHidden, exactly, prose } from "../ui/text.js";
import { value } from "../ui/value.js";

// Where the server puts media that would make a thread too large to send.
const SET_ASIDE = /\/(api\/agents\/[\w-]+\/media\/[\w-]+\?threadId=[^&#]*)$/;

export function result(given) {
  return h("div.result", h("p.label", "Result"), Array.isArray(given) ? given.map(part) : parsed(given));
}

export const isMedia = ({ type }) => type !== "text";

export function part({ type, text, source, metadata }) {
  if (type === "text") return prose(text);
  const name = typeof metadata?.filename === "string" ? escapeHidden(metadata.filename) : `Attached ${type}`;
  if (source?.type === "data") {
    if (type === "image") return h("img.attachment", { src: dataUrl(source), alt: name });
    return download(name, () => Uint8Array.from(atob(source.value), (character) => character.charCodeAt(0)));
  }
  const [, path] = SET_ASIDE.exec(source?.value) ?? [];
  if (path) return type === "image" ? fetchedImage(path, name) : download(name, () => api.file(path));
  // Any other address is named and never fetched: loading it would tell its owner who is reading.
  return h("p.muted", name, source?.type === "url" && [": ", exactly(source.value)]);
}

export const dataUrl = ({ mimeType, value: data }) => `data:${mimeType};base64,${data}`;

function parsed(text) {
  const json = tryParse(text);
  return isObject(json) || Array.isArray(json) ? value(json) : prose(text);
}

/** An `img` cannot send the token itself. If the image cannot be read, its name stands in. */
function fetchedImage(path, name) {
  const image = h("img.attachment", { alt: name });
  const reader = new FileReader();
  reader.onload = () => (image.src = reader.result);
  api.file(path).then(
    (blob) => reader.readAsDataURL(blob),
    () => {},
  );
  return image;
}

function download(name, read) {
  // With no type that a browser would open, so that the file is saved and never shown as a page of this site.
  const keep = async () => save(new Blob([await read()], { type: "application/octet-stream" }), name);
  const failed = () => element.replaceWith(h("p.muted", `${name} could not be read.`));
  const element = button(".small.file", () => keep().catch(failed), icon("download"), h("span", name));
  return element;
}
