// RFC 6902, for state deltas. Nothing is changed in place, and no key can reach a prototype.

import { own } from "./json.js";

export function applyPatch(value, operations) {
  return operations.reduce(applyOperation, value);
}

function applyOperation(root, { op, path, from, value }) {
  if (op === "test") return root;
  if (op !== "move" && op !== "copy") return change(root, keysOf(path), op, value);
  const moved = keysOf(from).reduce(own, root);
  return change(op === "move" ? change(root, keysOf(from), "remove") : root, keysOf(path), "add", moved);
}

function keysOf(pointer) {
  const [, ...keys] = pointer.split("/");
  return keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
}

function change(node, [key, ...rest], op, value) {
  if (key === undefined) return value;
  if (rest.length) return change(node, [key], "replace", change(own(node, key), rest, op, value));
  if (Array.isArray(node)) {
    const index = key === "-" ? node.length : Number(key);
    return node.toSpliced(index, op === "add" ? 0 : 1, ...(op === "remove" ? [] : [value]));
  }
  const changed = { ...node, [key]: value };
  if (op === "remove") delete changed[key];
  return changed;
}
