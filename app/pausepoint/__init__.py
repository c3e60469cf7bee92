"""An AG-UI server for agents whose actions need a person's say."""
