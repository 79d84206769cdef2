"""How well a model does on samples that it has not seen."""
