import { useInterrupt } from "@copilotkit/react-core/v2";

export function Approvals() {
  useInterrupt({
    render: ({ interrupts, resolve, cancel }) =>
      interrupts.map(({ id, message, metadata: { pausepoint: pause } }) => (
        <section className="card" key={id}>
          <h2>{message ?? `Run ${pause.tool}?`}</h2>
          <pre>{JSON.stringify(pause.arguments, null, 2)}</pre>
          {pause.approvers ? (
            <p>Waiting for {pause.approvers.join(" or ")}.</p>
          ) : pause.kind === "confirmation" ? (
            <>
              <button onClick={() => resolve({ approved: true }, id)}>Approve</button>
              <button onClick={() => resolve({ approved: false }, id)}>Reject</button>
            </>
          ) : (
            <p>Answer this in the console's inbox.</p>
          )}
          <button onClick={() => cancel(id)}>Withdraw</button>
        </section>
      )),
  });
  return null;
}
