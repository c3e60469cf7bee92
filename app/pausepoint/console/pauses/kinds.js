// What each kind of pause asks, and the answer that it sends. `send` takes a function that makes the payload.

import { button, form, h, newId } from "../lib/dom.js";
import { icon } from "../ui/icons.js";
import { exactly } from "../ui/text.js";
import { argumentsOf } from "../ui/value.js";
import { FieldError, fields, labelled } from "./fields.js";
import { editing, rejecting, review } from "./review.js";
import { turn } from "./turn.js";

export const KINDS = {
  confirmation: { title: "Approval", body: confirmation },
  user_input: { title: "Form", body: userInput },
  user_feedback: { title: "Choice", body: choice },
  turn: { title: "Review", body: turn },
  external: { title: "External tool", body: external },
};

function confirmation({ arguments: original, responseSchema: schema }, { send }) {
  // The server leaves it out where it would refuse an edit.
  const editable = schema?.properties?.editedArgs;
  const editor = editable && fields(editable, schema, original);
  return review({
    shown: argumentsOf(original),
    approve: () => send(() => ({ approved: true })),
    detours: [
      editor &&
        editing({
          send,
          original,
          editor,
          answer: (editedArgs, remarks) => ({ approved: true, editedArgs, ...remarks }),
        }),
      rejecting({ send, answer: (note) => ({ approved: false, note }) }),
    ],
  });
}

function userInput({ arguments: given, responseSchema: schema }, { send, cancel }) {
  const { element, read } = fields(schema, schema);
  return [Object.keys(given).length > 0 && argumentsOf(given), submitting("Submit", () => send(read), cancel, element)];
}

function choice({ arguments: { questions } }, { send, cancel }) {
  const asked = questions.map(question);
  const payload = () => ({ selections: Object.fromEntries(asked.map(({ read }) => read())) });
  return submitting(
    "Submit",
    () => send(payload),
    cancel,
    asked.map(({ element }) => element),
  );
}

function question({ question: text, header, options, multi_select: several }) {
  const name = newId("question");
  const inputs = options.map(() => h("input", { type: several ? "checkbox" : "radio", name }));
  const option = ({ label, description }, n) =>
    h("label.option", inputs[n], h("span", exactly(label), description && h("small", exactly(description))));
  const hint = [header && exactly(header), header && several && " · ", several && "Choose one or more"];
  return {
    element: h("fieldset.question", h("legend", h("small", hint), exactly(text)), options.map(option)),
    read() {
      const labels = options.filter((_, n) => inputs[n].checked).map(({ label }) => label);
      if (!labels.length) throw new FieldError("Choose an answer to each question.", inputs[0]);
      return [text, labels];
    },
  };
}

function external({ arguments: given }, { send, cancel, fail }) {
  const result = h("textarea.code", { rows: 2 });
  const field = labelled(
    "Result",
    result,
    "This tool runs outside the server. Enter what it gave back, as text or JSON.",
  );
  const failure = fail && button(".when-alone", () => fail(result.value || "The tool failed."), "Report as an error");
  return [argumentsOf(given), submitting("Send result", () => send(() => result.value), [failure, cancel], field)];
}

function submitting(label, submit, others, content) {
  return form(".stack", submit, content, h("div.actions", h("button.primary", icon("check"), label), others));
}
