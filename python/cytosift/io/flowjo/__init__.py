"""FlowJo 10 workspaces, templates and archives."""
