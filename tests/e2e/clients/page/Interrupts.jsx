import { useInterrupt } from "@copilotkit/react-core/v2";

export function Interrupts() {
  useInterrupt({
    render: ({ interrupts, resolve, cancel }) =>
      interrupts.map(({ id, message, metadata: { pausepoint: pause } }) => (
        <div className="card" key={id}>
          <p>{message}</p>
          <p>{pause.tool} {JSON.stringify(pause.arguments)}</p>
          {pause.kind === "confirmation" && (
            <>
              <button onClick={() => resolve({ approved: true }, id)}>Approve</button>
              <button onClick={() => resolve({ approved: false }, id)}>Reject</button>
            </>
          )}
          {pause.tool === "unlock" && (
            <form action={(fields) => resolve(Object.fromEntries(fields), id)}>
              <input name="code" placeholder="Code" />
              <button>Unlock</button>
            </form>
          )}
          <button onClick={() => cancel(id)}>Cancel</button>
        </div>
      )),
  });
  return null;
}
