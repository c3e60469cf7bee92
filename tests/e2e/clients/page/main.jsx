import "@copilotkit/react-core/v2/styles.css";
import "./page.css";
import { createRoot } from "react-dom/client";
import { Chat } from "./Chat";
import { ConfirmEmail } from "./ConfirmEmail";
import { Interrupts } from "./Interrupts";
import { Location } from "./Location";
import { ShoppingList } from "./ShoppingList";

const query = new URLSearchParams(location.search);

createRoot(document.getElementById("root")).render(
  <Chat url={query.get("agent")}>
    {query.get("confirm") === "useHumanInTheLoop" && <ConfirmEmail />}
    <Interrupts />
    <Location />
    <ShoppingList />
  </Chat>,
);
