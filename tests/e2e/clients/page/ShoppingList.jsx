import { useAgent } from "@copilotkit/react-core/v2";

export function ShoppingList() {
  const { agent } = useAgent();
  const items = agent.state.items ?? [];
  return (
    <>
      <ul>{items.map((item, position) => <li key={position}>{item}</li>)}</ul>
      <button onClick={() => agent.setState({ items: [...items, "bread"] })}>Add bread</button>
    </>
  );
}
