import { useHumanInTheLoop } from "@copilotkit/react-core/v2";

export function ConfirmEmail() {
  useHumanInTheLoop({
    name: "send_email",
    render: ({ args, respond, result }) => (
      <div className={`card ${look(result)}`}>
        <p>To {args.to}: {args.subject}</p>
        <p>{args.body}</p>
        {respond && <button onClick={() => respond({ approved: true })}>Approve</button>}
        {respond && <button onClick={() => respond({ approved: false })}>Reject</button>}
        {look(result) && <b>{result}</b>}
      </div>
    ),
  });
  return null;
}

// `result` is the page's own answer at first. The server then replaces it with what happened.
function look(result) {
  if (!result || result.startsWith('{"approved"')) return "";
  return /^(Declined|Cancelled|Expired|Error|Outcome unknown)/.test(result) ? "stopped" : "ran";
}
