"""Moving the gates that a person drew to other files."""
